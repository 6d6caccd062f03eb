import milliner as acc
from milliner.rewrite import kernel


def nest_of(logic, size):
    nest = acc.Nest((size,))
    (i,) = nest.get_indices()
    nest.iteration_logic(lambda: logic(i))
    return nest


@kernel("Reverse", shape=lambda x: x.shape)
def reverse(x, y):
    return nest_of(lambda i: y.__setitem__(i, x[3 - i]), 4)


@kernel("Total", shape=lambda: [1])
def total(x, y):
    return nest_of(lambda i: y.__setitem__(0, y[0] + x[i]), 4)
