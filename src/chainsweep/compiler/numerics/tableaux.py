"""Two Runge-Kutta pairs of order 5(4). In both, a step's last stage is its result.

The explicit one is Dormand and Prince's. The implicit one is the L-stable ESDIRK in Kennedy and
Carpenter's ARK5(4)8L[2]SA, which never looks past the end of a step. Each table is indexed first by
whether the step is implicit.
"""

import math

import numpy as np

STAGES = 8  # the explicit pair has one fewer
DIAGONAL = 41 / 200

# fmt: off
_EXPLICIT = [
    [],
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    [],
]
_IMPLICIT = [
    [],
    [DIAGONAL, DIAGONAL],
    [41 / 400, -567603406766 / 11931857230679, DIAGONAL],
    [683785636431 / 9252920307686, 0, -110385047103 / 1367015193373, DIAGONAL],
    [3016520224154 / 10081342136671, 0, 30586259806659 / 12414158314087,
     -22760509404356 / 11113319521817, DIAGONAL],
    [218866479029 / 1489978393911, 0, 638256894668 / 5436446318841,
     -1179710474555 / 5321154724896, -60928119172 / 8023461067671, DIAGONAL],
    [1020004230633 / 5715676835656, 0, 25762820946817 / 25263940353407,
     -2161375909145 / 9755907335909, -211217309593 / 5846859502534,
     -4269925059573 / 7827059040749, DIAGONAL],
    [-872700587467 / 9133579230613, 0, 0, 22348218063261 / 9555858737531,
     -1143369518992 / 8141816002931, -39379526789629 / 19018526304540,
     32727382324388 / 42900044865799, DIAGONAL],
]
_FOURTH_ORDER = [
    [5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40, 0],
    [-975461918565 / 9796059967033, 0, 0, 78070527104295 / 32432590147079,
     -548382580838 / 3424219808633, -33438840321285 / 15594753105479,
     3629800801594 / 4656183773603, 4035322873751 / 18575991585200],
]
_QUARTIC = [
    -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423, 0,
]
# fmt: on

WEIGHTS = np.array(
    [[row + [0.0] * (STAGES - len(row)) for row in rows] for rows in (_EXPLICIT, _IMPLICIT)]
)
NODES = np.array([[round(math.fsum(row), 15) for row in rows] for rows in (_EXPLICIT, _IMPLICIT)])
ERRORS = np.array([WEIGHTS[0, -2], WEIGHTS[1, -1]]) - _FOURTH_ORDER

# At a share u of an explicit step, a stage's weight is u (a + (1 - u) (b + u (c + (1 - u) d))).
_first, _last, _whole = np.eye(STAGES)[0], np.eye(STAGES)[-2], WEIGHTS[0, -2]
WITHIN = np.array([_whole, _first - _whole, 2 * _whole - _first - _last, _QUARTIC])
