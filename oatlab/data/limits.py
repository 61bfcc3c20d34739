"""Limits that turn a hostile or mistaken file into a quick refusal. docs/data.md states them."""

from oatlab.messages import UserError

MAX_PIXELS = 250_000_000  # in one image; phone cameras reach 200 million
MAX_SIZE = 4096  # the side that images may be brought to
MAX_FILE_BYTES = 2**30  # of one image file
MAX_EXPANSION = 200  # unpacked bytes over packed bytes; photographs give 1 to 3
FREE_EXPANSION = 2**30  # bytes that any archive may unpack to


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise UserError(
            f"{name} is {packed / 1e6:,.1f} MB and would unpack to {unpacked / 1e6:,.0f} MB or "
            f"more, over the limit of {MAX_EXPANSION} times its size. If you trust it, unpack it "
            "yourself and load the result."
        )
