"""Counts and doubts that add up over the blocks of a scan."""

from collections import Counter
from dataclasses import dataclass, field

from rocpr_cli.inputs.cells.classes import ClassCounts, add_counts
from rocpr_cli.inputs.detect.columns import Ref
from rocpr_cli.inputs.rows.stacking import StackEvidence
from rocpr_cli.inputs.rows.where import Matches
from rocpr_cli.support.diagnostics import Diagnostic


@dataclass
class ScanStats:
    """What reading has learnt about the data set as a whole."""

    classes: dict[Ref, ClassCounts] = field(default_factory=dict)
    conditions: Matches = field(default_factory=set)
    # By score, the rows that --drop-missing took, and those that it left.
    missing: Counter[Ref] = field(default_factory=Counter)
    used: Counter[Ref] = field(default_factory=Counter)
    mistaken: set[str] = field(default_factory=set)  # models whose top class is not every label
    predicted: set[str] = field(default_factory=set)
    doubts: set[Diagnostic] = field(default_factory=set)
    stack_evidence: StackEvidence = field(default_factory=StackEvidence)
    float_types: dict[Ref, type] = field(default_factory=dict)  # of scores narrower than 64 bits
    filtered: int = 0
    weightless: int = 0
    unpaired: int = 0  # dropped only because the baseline has no score for them
    rounded: str | None = None

    def add(self, other: "ScanStats") -> None:
        for label, class_counts in other.classes.items():
            add_counts(self.classes.setdefault(label, {}), class_counts)
        self.conditions |= other.conditions
        self.missing.update(other.missing)
        self.used.update(other.used)
        self.mistaken |= other.mistaken
        self.predicted |= other.predicted
        self.doubts |= other.doubts
        self.stack_evidence.add(other.stack_evidence)
        self.float_types |= other.float_types
        self.filtered += other.filtered
        self.weightless += other.weightless
        self.unpaired += other.unpaired
        self.rounded = self.rounded or other.rounded
