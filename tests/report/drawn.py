"""Find what a panel has drawn."""


def line(ax, label):
    [found] = (line for line in ax.lines if line.get_label() == label)
    return found
