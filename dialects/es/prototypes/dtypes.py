"""The element types that a prototype can name. Those that compile have `ScalarType`'s names."""

# Each with the number that stands for it in an `Int` attribute, and in C.
CODES = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "uint32": 8,
    "int64": 9,
    "uint64": 10,
    "float64": 11,
    "bool": 12,
    "string": 13,
    "dual_sub_int8": 14,
    "dual_sub_uint8": 15,
    "complex64": 16,
    "complex128": 17,
    "qint8": 18,
    "qint16": 19,
    "qint32": 20,
    "quint8": 21,
    "quint16": 22,
    "resource": 23,
    "string_ref": 24,
    "dual": 25,
    "variant": 26,
    "bfloat16": 27,
    "undefined": 28,
    "int4": 29,
    "uint1": 30,
    "int2": 31,
    "uint2": 32,
    "complex32": 33,
    "hifloat8": 34,
    "float8_e5m2": 35,
    "float8_e4m3fn": 36,
    "float8_e8m0": 37,
    "float6_e3m2": 38,
    "float6_e2m3": 39,
    "float4_e2m1": 40,
    "float4_e1m2": 41,
}

_USUAL = {"float32": "DT_FLOAT", "float64": "DT_DOUBLE", "bfloat16": "DT_BF16"}
SPELLINGS = {name: _USUAL.get(name, f"DT_{name.upper()}") for name in CODES}
BY_SPELLING = {word: name for name in CODES for word in (SPELLINGS[name], f"DT_{name.upper()}")}

_SIGNED = "int8", "int16", "int32", "int64"
_UNSIGNED = "uint8", "uint16", "uint32", "uint64"
_FLOATS = "float16", "bfloat16", "float32", "float64"
_COMPLEX = "complex32", "complex64", "complex128"
_QUANTISED = "qint8", "qint16", "qint32", "quint8", "quint16"
_REAL = *_SIGNED, *_UNSIGNED, *_FLOATS

SETS: dict[str, tuple[str, ...]] = {
    "IndexNumberType": ("int32", "int64"),
    "IntegerDataType": (*_SIGNED, *_UNSIGNED),
    "SignedDataType": _SIGNED,
    "UnsignedDataType": _UNSIGNED,
    "FloatingDataType": ("float16", "float32", "float64"),
    "FLOAT": ("float16", "bfloat16", "float32"),
    "RealNumberType": _REAL,
    "UnaryDataType": (*_FLOATS, *_COMPLEX),
    "ComplexDataType": _COMPLEX,
    "QuantifiedType": _QUANTISED,
    "NumberType": (*_REAL, *_COMPLEX, *_QUANTISED),
    "BasicType": (*_REAL, *_COMPLEX, *_QUANTISED),
    "OrdinaryType": (*_REAL, "bool"),
    "ALL": tuple(CODES),
}
