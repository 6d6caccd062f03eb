"""What a run of a pipeline did."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PassReport:
    """How long a pass took, and how often each of its rules fired and declined."""

    name: str
    seconds: float
    fired: Mapping[str, int]
    declined: Mapping[str, int]


@dataclass
class Report:
    passes: list[PassReport] = field(default_factory=list)

    @property
    def timings(self) -> dict[str, float]:
        """Seconds for each pass, over all its runs."""
        total: dict[str, float] = {}
        for each in self.passes:
            total[each.name] = total.get(each.name, 0) + each.seconds
        return total

    @property
    def rule_counts(self) -> Counter[str]:
        """How often each rule fired."""
        return sum((Counter(each.fired) for each in self.passes), Counter())

    def timing_text(self) -> str:
        total = sum(self.timings.values())
        rows = [*((each.name, each.seconds) for each in self.passes), ("Total", total)]
        lines = [f"{time:10.4f} ({time / (total or 1):6.1%})  {name}" for name, time in rows]
        return _table("Execution time report", ["  ----Wall Time----  ----Name----", *lines])

    def statistics_text(self) -> str:
        lines = []
        for each in self.passes:
            lines.append(each.name)
            for name in sorted({*each.fired, *each.declined}):
                fired, declined = each.fired.get(name, 0), each.declined.get(name, 0)
                lines.append(f"  (S) {fired} {name} - fired; declined {declined}")
        return _table("Pass statistics report", lines)


def _table(title: str, lines: list[str]) -> str:
    bar = f"==={'-' * 73}==="
    return "\n".join([bar, f"... {title} ...".center(len(bar)).rstrip(), bar, *lines])
