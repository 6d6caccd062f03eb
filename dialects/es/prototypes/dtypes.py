"""The element types that a prototype can name. Those that compile have `ScalarType`'s names."""

# A type's position is its code in an `Int` attribute, and in C. Five to a row; 5 is unused.
_BY_CODE = """
    float32 float16 int8 int32 uint8
    - int16 uint16 uint32 int64
    uint64 float64 bool string dual_sub_int8
    dual_sub_uint8 complex64 complex128 qint8 qint16
    qint32 quint8 quint16 resource string_ref
    dual variant bfloat16 undefined int4
    uint1 int2 uint2 complex32 hifloat8
    float8_e5m2 float8_e4m3fn float8_e8m0 float6_e3m2 float6_e2m3
    float4_e2m1 float4_e1m2
"""
CODES = {name: code for code, name in enumerate(_BY_CODE.split()) if name != "-"}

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
