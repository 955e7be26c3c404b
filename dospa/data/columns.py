"""How the columns of an imported table became features. Stores and models keep this."""

from dospa.settings import Settings


class Columns(Settings):
    """The features are the columns of numbers in their order, and then one for each word."""

    count: int  # how many columns give features
    names: tuple[str, ...] = ()  # the names of those columns, if the table has a header
    label_name: str | None = None
    label_place: int | None = None  # the label's index among those columns and itself
    words: dict[int, tuple[str, ...]] = {}  # the words of each column of words, by its index

    @property
    def number_names(self) -> tuple[str, ...]:
        return tuple(name for place, name in enumerate(self.names) if place not in self.words)

    @property
    def is_numbered(self) -> bool:
        """Whether the names only count the columns, as pandas' do if it is given none."""
        return any(self.names == tuple(map(str, range(k, k + self.count))) for k in (0, 1))

    def title(self, place: int) -> str:
        return f"the column {self.names[place]!r}" if self.names else f"feature column {place + 1}"

    def is_moved_in(self, names: tuple[str, ...]) -> bool:
        """Whether one of the columns has another place among these names."""
        known = set(self.names)
        both = zip(names, self.names, strict=False)
        return any(name != own and name in known for name, own in both)
