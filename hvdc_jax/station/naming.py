"""What a channel's name and unit say about it, as recorders and simulators spell them. Physics has the last word."""

import dataclasses
import enum
import re
import unicodedata

from hvdc_jax.data import units

UPPER, LOWER, AC = range(3)  # The places of a phase's three currents.


class Kind(enum.Enum):
    """What a channel measures."""

    ARM_CURRENT = enum.auto()
    AC_CURRENT = enum.auto()
    PHASE_VOLTAGE = enum.auto()
    DC_VOLTAGE = enum.auto()
    CAPACITOR_VOLTAGE = enum.auto()
    SOME_CURRENT = enum.auto()  # Or nothing at all is known of it.
    SOME_VOLTAGE = enum.auto()
    UNRELATED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Meaning:
    """What a name claims. None stands for what it leaves open.

    Attributes:
        kind: What is measured.
        phase: 0 to 2, for a to c.
        place: UPPER, LOWER or AC.
        member: Of a capacitor voltage: its sub-module's number, or "max", "min" or "mean".
    """

    kind: Kind
    phase: int | None = None
    place: int | None = None
    member: int | str | None = None


_SPELLINGS = {
    "current": "current currents curr cur amps strom 电流",
    "voltage": "voltage voltages volt volts spannung 电压",
    "upper": "upper upp up top positive pos high hi oben oberer 上",
    "lower": "lower lwr low lo down dwn dn bottom bot btm negative neg unten unterer 下",
    "arm": "arm bridge branch br zweig 桥臂",
    "capacitor": "capacitor cap submodule module sm cell 电容 子模块",
    "dc": "dc 直流",
    "ac": "ac grid line valve conv out 交流 阀侧 网侧",
    "phases": "abc",
    "phase": "phase ph",
    "max": "maximum highest max 最大 最高",
    "min": "minimum lowest min 最小 最低",
    "mean": "average mean avg ave 平均",
    "unrelated": "reference ref order cmd rms mag angle circulating circ cir diff sum total zero neutral seq sequence"
    " harmonic power temp temperature gate 环流 有效值 指令 参考 零序 功率 温度",
}
_WORDS = {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
_NO_ABBREVIATIONS = {"in", "pu", "pcc", "bus", "sub", "cb"}
# Words and letters run together, as in "iarmap" or "vcau". With more than two letters it is some other word.
_RUN = re.compile(rf"([iuv]?)((?:{_WORD})*)(c?[abcpnuldsgv]{{0,2}}?)((?:{_WORD})*)([abcpnul]?)")
_PLACES = {"upper": UPPER, "lower": LOWER} | dict.fromkeys("pu+", UPPER) | dict.fromkeys("nld-", LOWER)
_OTHER_PHASE_LETTERS = {letter: phase for letters in ("rst", "uvw") for phase, letter in enumerate(letters)}


def meaning_of(name: str, unit: str = "") -> Meaning:
    """A unit of current or voltage counts for more than the name."""
    text = re.sub(r"\bud\b", "udc", unicodedata.normalize("NFKC", name).casefold())
    words, letters, numbers = _parts(text)
    quantity = _quantity(unit, words, letters)
    if quantity == "unrelated" or "unrelated" in words:
        return Meaning(Kind.UNRELATED)
    symbols = "i" if quantity == "current" else "uv"
    symbol = next((letter for letter in letters if letter in symbols), None)
    if symbol and (symbol == "i" or (letters[0] == symbol and "voltage" not in words)):
        letters.remove(symbol)

    phases = ["abc".index(letter) for letter in letters if letter in "abc"]
    if not phases and (conductor := re.search(r"(?:(?<![a-z])[iuv]?l|ph(?:ase)?[ _]?)([123])(?!\d)", text)):
        phases, letters = [int(conductor[1]) - 1], [letter for letter in letters if letter != "l"]
        numbers.remove(int(conductor[1]))
    places = [_PLACES[word] for word in words if word in _PLACES]
    if not places and (phases or "arm" in words):
        places = [_PLACES[letter] for letter in letters if letter in _PLACES]
    elif not phases and (last := re.search(r"[\W_]([r-w])$", text)):
        phases = [_OTHER_PHASE_LETTERS[last[1]]]
    place = places[-1] if places else None
    if quantity == "voltage":
        return _voltage(words, letters, phases, place, numbers)

    # Simulators number the three phases of one signal.
    if not phases and (place is not None or "phases" in words) and numbers[-1:] in ([1], [2], [3]):
        phases = [numbers[-1] - 1]
    phase = phases[-1] if phases else None
    if "dc" in words and phase is None:
        return Meaning(Kind.UNRELATED)
    if "arm" in words or (place is not None and phase is not None and (quantity or words)):
        return Meaning(Kind.ARM_CURRENT, phase, place)
    return Meaning(Kind.AC_CURRENT, phase, AC) if quantity and phases else Meaning(Kind.SOME_CURRENT)


def _parts(text: str) -> tuple[list[str], list[str], list[int]]:
    """The known words, the letters that stand for something, and the numbers, each in order."""
    words, letters = [], []
    for token in re.findall(rf"[a-z]+|{_WORD}|[-+]$", text):
        if token in _WORDS:
            words.append(_WORDS[token])
        elif token in "+-":
            letters.append(token)
        elif token not in _NO_ABBREVIATIONS and (run := _RUN.fullmatch(token)):
            words += [_WORDS[spelling] for spelling in re.findall(_WORD, f"{run[2]} {run[4]}")]
            letters += run[1] + run[3] + run[5]
    return words, letters, [int(digits) for digits in re.findall(r"\d{1,9}", text)]


def _quantity(unit: str, words: list[str], letters: list[str]) -> str:
    """It is "current", "voltage" or "unrelated", or empty if nothing tells."""
    for quantity, base in ("current", "A"), ("voltage", "V"):
        if units.are_compatible(unit, base):
            return quantity
    if units.is_known(unit) and not units.are_compatible(unit, "pu"):
        return "unrelated"
    if "current" in words or ("i" in letters and "voltage" not in words):
        return "current"
    return "voltage" if {"voltage", "capacitor"} & set(words) or letters[:1] in (["u"], ["v"]) else ""


def _voltage(words: list[str], letters: list[str], phases: list[int], place: int | None, numbers: list[int]) -> Meaning:
    if place is not None and phases:
        summary = next((word for word in words if word in ("max", "min", "mean")), None)
        member = summary or (numbers[-1] if numbers else None)
        is_of_whole_arm = "arm" in words and "capacitor" not in words and len(phases) == 1 and not summary
        if member is None and letters[1:] == ["n"] and "arm" not in words:  # "Van" is against the neutral.
            return Meaning(Kind.PHASE_VOLTAGE, phases[0])
        if member is None or is_of_whole_arm:
            return Meaning(Kind.UNRELATED)
        # In "Vc_a_up_1" and "a_up_Vc1" the c is the capacitor's.
        return Meaning(Kind.CAPACITOR_VOLTAGE, min(phases), place, member)
    if "dc" in words:
        return Meaning(Kind.DC_VOLTAGE)
    if {"capacitor", "arm"} & set(words) or len(phases) > 1:
        return Meaning(Kind.UNRELATED)
    if not phases and "phases" in words and numbers[-1:] in ([1], [2], [3]):
        phases = [numbers[-1] - 1]
    return Meaning(Kind.PHASE_VOLTAGE, phases[0]) if phases else Meaning(Kind.SOME_VOLTAGE)
