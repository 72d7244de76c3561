"""A user's file or functions as a model or a target, without an experiment around them."""

from chainsweep.mcmc.targets import user
from chainsweep.models.graphs.loading import load_code, users_model


def python_model(origin, keys, dimension, reader=None):
    return users_model(load_code(origin, keys, reader), dimension)


def user_target(origin, keys, dimension, reader=None):
    return user.user_target(python_model(origin, keys, dimension, reader), dimension)
