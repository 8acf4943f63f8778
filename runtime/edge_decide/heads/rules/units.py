"""Units of measure, as exact fractions of one unit in each dimension."""

from fractions import Fraction

from msgspec import Struct

_TABLE = {
    "length": """m metre meter=1|mm millimetre millimeter=1/1000|cm centimetre centimeter=1/100
        |km kilometre kilometer=1000|um µm μm micron micrometre=1e-6|nm nanometre=1e-9
        |in inch inches=0.0254|ft foot feet=0.3048|yd yard=0.9144|mi mile=1609.344""",
    "mass": """kg kilo kilogram=1|g gram=1/1000|mg milligram=1e-6|ug µg μg=1e-9|t tonne=1000
        |lb pound=0.45359237|oz ounce=0.028349523125""",
    "time": """s sec second=1|ms msec millisecond=1/1000|us µs μs microsecond=1e-6|min minute=60
        |h hr hour=3600|d day=86400|wk week=604800""",
    "volume": """l litre liter=1|ml millilitre milliliter cc=1/1000|ul µl μl=1e-6|cl=1/100|hl=100
        |m3 m³ kl=1000|ML=1e6|gal_us us_gal us_gallon=3.785411784
        |gal_uk uk_gal uk_gallon imperial_gallon=4.54609""",
    "pressure": """pa pascal=1|hpa mbar millibar=100|kpa=1000|mpa=1e6|bar barg=1e5
        |psi psig=6894.757293168|atm=101325|torr mmhg=101325/760|inhg=3386.389""",
    "power": "w watt=1|mW=1/1000|kw kilowatt=1000|mw megawatt=1e6|hp=745.69987158",
    "energy": "wh=3600|kwh=3.6e6|mwh=3.6e9|j joule=1|kj=1000|mj=1e6",
    "voltage": "v volt vdc vac=1|mv millivolt=1/1000|kv kilovolt=1000",
    "current": "a amp ampere=1|ma milliamp=1/1000|ua µa μa=1e-6|ka=1000",
    "charge": "ah=1|mah=1/1000",
    "resistance": "ohm Ω=1|mΩ milliohm=1/1000|kohm kΩ=1000|MΩ megohm=1e6",
    "conductance": "mS=1/1000|uS µS μS=1e-6",
    "force": "n newton=1|kN=1000|lbf=4.4482216152605",
    "torque": "Nm=1|kNm=1000",
    "/time": "hz hertz=1|khz=1000|mhz=1e6|ghz=1e9|rpm bpm=1/60",
    "length/time": "mph=0.44704|kph kmh=5/18|kt kts kn knot=463/900|mps=1",
    "volume/time": "lpm=1/60|lps=1|lph=1/3600|m3h=5/18|cfm=0.4719474432",
    "share": "% pct percent per_cent=1",
    "concentration": "ppm=1|ppb=1/1000",
    "data": "byte=1|kb=1e3|mb=1e6|gb=1e9|tb=1e12|kib=1024|mib=1048576|gib=1073741824",
    "data/time": "kbps=125|mbps=125e3|gbps=125e6",
    "light": "lux lx=1|klux=1000",
    "sound": "db dba decibel=1",
    "signal": "dbm=1",
    "turbidity": "ntu=1",
    "area": "m2 m²=1|ha hectare=1e4|acre=4046.8564224",
    # These differ from country to country, or from one to the next, so nothing converts to them.
    "gallons": "gal gallon=1",
    "gallons/time": "gpm=1/60",
    "tons": "ton=1",
    "months": "month=1|yr year=12",
    "degrees": "° deg degree=1",
}
WORDS = {
    "temperature": "temp temperature hot hotter warm warmer cold colder cool cooler",
    "length": """length distance height depth width thickness diameter size level deep deeper long
        high tall taller wide wider thick thicker thinner close closer nearer far further away""",
    "mass": "weight weigh mass heavy heavier lighter load",
    "time": "time duration long longer shorter age old older wait lasted",
    "volume": "volume level",
    "pressure": "pressure",
    "power": "power draw drawing output",
    "voltage": "voltage volts",
    "current": "current draw drawing",
    "force": "force",
    "torque": "torque",
    "/time": "speed fast faster slower frequency rate turning",
    "length/time": "speed fast faster slower moving going doing",
    "volume/time": "flow rate",
    "share": "level full percentage",
    "sound": "noise loud louder",
    "light": "light bright brighter",
}
"""What is said of any quantity in that dimension, and so names no reading in particular."""


class Unit(Struct, frozen=True):
    dimension: str
    size: Fraction = Fraction(1)
    zero: Fraction = Fraction(0)

    def fits(self, other: "Unit") -> bool:
        both = {self.dimension, other.dimension}
        return len(both) == 1 or both == {"degrees", "temperature"}

    def convert(self, value: Fraction, to: "Unit") -> Fraction:
        """Plain "degrees" are of the other's scale."""
        if self.dimension != to.dimension:
            return value
        return (value * self.size + self.zero - to.zero) / to.size


def _units() -> dict[str, Unit]:
    units = {}
    for dimension, entries in _TABLE.items():
        for names, size in (entry.split("=") for entry in entries.split("|")):
            for name in names.split():
                units[name.replace("_", " ")] = Unit(dimension, Fraction(size))
    for scale, unit in (
        (("c", "celsius", "centigrade"), Unit("temperature")),
        (("f", "fahrenheit"), Unit("temperature", Fraction(5, 9), Fraction(-160, 9))),
        (("K", "kelvin"), Unit("temperature", zero=Fraction("-273.15"))),
    ):
        ways = ("", "°", "° ", "º", "deg", "deg ", "degree ", "degrees ")
        units |= {way + name: unit for way in ways for name in scale}
    return units


_UNITS = _units()


def unit_named(name: str) -> Unit | None:
    """Letter case counts only where it tells two units apart, as with mW and MW."""
    lower = name.lower()
    plural = _UNITS.get(lower[:-1]) if lower.endswith("s") and len(lower) > 2 else None
    return _UNITS.get(name) or _UNITS.get(lower) or plural


def rate(above: Unit | None, below: Unit) -> Unit:
    """With nothing above the line, it is a count."""
    if above is None:
        return Unit(f"/{below.dimension}", 1 / below.size)
    if above.dimension == "time" and below.dimension == "length":  # "us/cm" and "ms/cm"
        return Unit("conductance/length", above.size / below.size)
    return Unit(f"{above.dimension}/{below.dimension}", above.size / below.size)
