from milliner.dialects.navigate import descendants
from milliner.dialects.program import Program

NESTED = """func.func @f(%c: i1, %n: index) {
  scf.for %i = %n to %n step %n {
    scf.if %c { scf.for %j = %n to %n step %n {} } else { scf.if %c {} }
    scf.for %k = %n to %n step %n { scf.if %c {} }
  }
  scf.if %c {}
  return
}"""


def test_named_descendants_come_in_the_order_of_a_walk():
    program = Program.parse(NESTED)
    with program.active():
        for root in descendants(program.operation):
            for names in ["scf.for"], ["scf.if", "scf.for", "scf.yield"], ["func.func", "scf.if"]:
                for inner_first in False, True:
                    every = descendants(root, inner_first=inner_first)
                    expected = [each for each in every if each.name in names]
                    assert descendants(root, *names, inner_first=inner_first) == expected
