"""The choices that a user has when a spine is measured."""

from msgspec import Struct, field

from mskcad.spine.naming import parse_level_names
from mskcad.spine.thresholds import ThresholdSet, load_thresholds


class MeasureOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Raises `InputRefused` for level names that cannot be understood.

    >>> options = MeasureOptions(level_names="L3", thresholds=load_thresholds("early"))
    """

    # See `naming.LEVEL_NAMES_HELP`.
    level_names: str = "auto"
    thresholds: ThresholdSet = field(default_factory=load_thresholds)
    # Leave this off for a starter model's sac, until the user has edited or accepted it.
    grade_sac: bool = False

    def __post_init__(self) -> None:
        parse_level_names(self.level_names)
