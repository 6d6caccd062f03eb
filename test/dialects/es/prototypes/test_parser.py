"""What real headers contain, and what malformed ones are told."""

import math

import pytest
from support import fuzz_headers

from milliner import InputError
from milliner.dialects.es.prototypes.model import REQUIRED, Arity
from milliner.dialects.es.prototypes.parser import parse_header, parse_prototype
from milliner.dialects.es.prototypes.printer import text_of
from milliner.dialects.es.prototypes.reader import read_headers

SIGNED, UNSIGNED = "int8 int16 int32 int64", "uint8 uint16 uint32 uint64"
FLOATS, COMPLEX = "float16 bfloat16 float32 float64", "complex32 complex64 complex128"
QUANTISED = "qint8 qint16 qint32 quint8 quint16"
REAL = f"{SIGNED} {UNSIGNED} {FLOATS}"


def block(clauses="", name="A"):
    return f"REG_OP({name})\n{clauses}\n.OP_END_FACTORY_REG({name})\n"


def parsed(clauses):
    header = parse_header(block(clauses), "f.h")
    assert not header.warnings
    (prototype,) = header.prototypes
    assert text_of(parse_prototype(text_of(prototype))) == text_of(prototype)
    return prototype


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("ge::TensorType({ge::DT_FLOAT})", "float32"),
        ("TensorType(DT_FLOAT, DT_INT8)", "float32 int8"),
        ("TensorType{DT_FLOAT}", "float32"),
        ("{DT_FLOAT, DT_INT8}", "float32 int8"),
        ("TensorType({DT_FLOAT, DT_INT8)", "float32 int8"),
        ("TensorType(DT_FLOAT}})", "float32"),
        ("TensorType{(DT_FLOAT, DT_INT8})", "float32 int8"),
        ("DT_BOOL", "bool"),
        ("IndexNumberType", "int32 int64"),
        ("TensorType({TensorType::IndexNumberType(), DT_BOOL})", "int32 int64 bool"),
        ("TensorType:IndexNumberType()", "int32 int64"),
        ("TensorType({DT_FLOAT\uff0cDT_INT8,})", "float32 int8"),
        ("TensorType({DT_FLOAT, DT_FLOAT32, DT_FLOAT})", "float32"),
        ("{DT_FLOAT16, DT_BF16, DT_BFLOAT16, DT_DOUBLE, DT_FLOAT64}", "float16 bfloat16 float64"),
        ("{DT_INT8, DT_INT16, DT_INT32, DT_INT64}", SIGNED),
        ("{DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64}", UNSIGNED),
        ("{DT_STRING, DT_COMPLEX64, DT_QINT8}", "string complex64 qint8"),
        ("{DT_RESOURCE, DT_VARIANT, DT_INT4, DT_UNDEFINED}", "resource variant int4 undefined"),
        ("TensorType::IntegerDataType()", f"{SIGNED} {UNSIGNED}"),
        ("TensorType::SignedDataType()", SIGNED),
        ("TensorType::UnsignedDataType()", UNSIGNED),
        ("TensorType::FloatingDataType()", "float16 float32 float64"),
        ("TensorType::FLOAT()", "float16 bfloat16 float32"),
        ("TensorType::RealNumberType()", REAL),
        ("TensorType::UnaryDataType()", f"{FLOATS} {COMPLEX}"),
        ("TensorType::ComplexDataType()", COMPLEX),
        ("TensorType::QuantifiedType()", QUANTISED),
        ("TensorType::NumberType()", f"{REAL} {COMPLEX} {QUANTISED}"),
        ("TensorType::BasicType()", f"{REAL} {COMPLEX} {QUANTISED}"),
        ("TensorType::OrdinaryType()", f"{REAL} bool"),
        ("TensorType::ALL()", ""),
    ],
)
def test_types(written, wanted):
    assert parsed(f".INPUT(x, {written})").inputs[0].dtypes == tuple(wanted.split())


@pytest.mark.parametrize("written", ["TensorType({DT_FLOAT,\nDT_FLAOT})", "\nTensorType::Nope()"])
def test_an_unknown_type_warns_and_leaves_the_port_open(written):
    header = parse_header(block(f".INPUT(x, {written})"), "f.h")
    assert header.prototypes[0].inputs[0].dtypes == ()
    ((where, message),) = header.warnings
    assert where == "f.h:3"
    assert "is not a dtype or a set, so 'x' of A takes any" in message


def test_symbols():
    found = parsed('.DATATYPE(U, Promote({"T", "S"})).INPUT(x, "T").DATATYPE(T, {DT_INT8})')
    assert found.dtypes_of(found.inputs[0]) == ("int8",)
    assert found.symbols[0].promotes == ("T", "S")


CODES = {"FLOAT": 0, "FLOAT16": 1, "INT8": 2, "INT32": 3, "UINT8": 4, "INT16": 6, "UINT16": 7}
CODES |= {"UINT32": 8, "INT64": 9, "UINT64": 10, "DOUBLE": 11, "BOOL": 12}


@pytest.mark.parametrize(
    ("kind", "written", "wanted"),
    [
        *(("Int", f"DT_{name}", code) for name, code in CODES.items()),
        ("Int", "-7 / 2 + (1 << 4) * 010 - 0x10L", 109),
        ("Float", "1e-5f", 1e-5),
        ("Float", "1.f / 2", 0.5),
        ("Float", "1 / 2", 0.0),
        ("Float", "-INFINITY", -math.inf),
        ("Float", "(float)1 / 4 + (double(1) / 2) + (int)2.9", 2.75),
        ("Float", "std::numeric_limits<float>::lowest()", -3.4028234663852886e38),
        ("Int", "std::numeric_limits<std::int64_t>::max() - 1", 2**63 - 2),
        ("Int", "static_cast<int64_t>(ge::DT_INT32)", 3),
        ("Bool", "0", False),
        ("Bool", "true", True),
        ("String", '"a, (b" "/* \\"c\\" */ \\303\\251"', 'a, (b/* "c" */ é'),
        ("Type", "ge::DT_BF16", "bfloat16"),
        ("Tensor", "Tensor()", None),
        ("ListInt", "{}", ()),
        ("ListInt", "ge::UNKNOWN_SHAPE", (-1,)),
        ("ListInt", "ge::UNKNOWN_RANK", (-2,)),
        ("ListFloat", "{1, .5f,}", (1.0, 0.5)),
        ("ListBool", "{0, true}", (False, True)),
        ("ListString", '{"a", ""}', ("a", "")),
        ("ListType", "{DT_INT8, DT_STRING}", ("int8", "string")),
        ("ListListInt", "{{}, {}}", ((), ())),
        ("ListListInt", "{{1, 2}, ge::UNKNOWN_SHAPE}", ((1, 2), (-1,))),
    ],
)
def test_defaults(kind, written, wanted):
    optional, required = parsed(f".ATTR(a, {kind}, {written}).REQUIRED_ATTR(b, {kind})").attributes
    assert repr(optional.default) == repr(wanted)
    assert (required.kind.value, required.default) == (kind, REQUIRED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_lexical_oddities(encoding, newline, tmp_path):
    text = """#define REG_OP(x) \\
        REG_OP(Macro)
    namespace ge { // REG_OP(Comment) 注释
    const char *text = "REG_OP(String)";
    /**
    * @brief Does a thing. \\n
    */
    REG_OP(A) \\
        . INPUT(x, /* it's "quoted */ TensorType({DT_FL\\
OAT})) // don't ) stop
        .OP_END_FACTORY_REG(A);
    REG_OP(B).OP_END_FACTORY_REG(B)
    }  // namespace ge"""
    (tmp_path / "f.h").write_text(text, encoding, newline=newline)
    first, second = read_headers([tmp_path / "f.h"]).prototypes
    assert (first.doc, first.inputs[0].dtypes) == ("Does a thing.", ("float32",))
    assert (second.doc, second.where) == ("", f"{tmp_path / 'f.h'}:12")


def test_clauses_in_any_order_give_one_order_of_arguments():
    found = parsed(
        '.ATTR(late, Int, 0).DYNAMIC_OUTPUT(x, "T").GRAPH(g).OPTIONAL_INPUT(x, "T")'
        '.REQUIRED_ATTR(x, Int).DYNAMIC_INPUT(in, "T").DYNAMIC_GRAPH(gs).DYNAMIC_OUTPUT(z, "T")'
    )
    assert list(found.parameters) == ["x", "in_", "g", "gs", "x_", "late"]
    assert [each.arity for each in found.inputs] == [Arity.OPTIONAL, Arity.DYNAMIC]
    assert (list(found.results), list(found.counts)) == (["x", "z"], ["x_count", "z_count"])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\nREG_OP(A)\n.INPUT(x, {})\n", 2, "lacks its .OP_END_FACTORY_REG"),
        ("REG_OP(A)\n" + block(name="B"), 1, "lacks its"),
        ("REG_OP(A)\n.OP_END_FACTORY_REG(B)", 2, r"ends with OP_END_FACTORY_REG\(B\)"),
        ("\n.OP_END_FACTORY_REG(B)", 2, "has no REG_OP before it"),
        ("REG_OP(é)", 1, "in ASCII letters"),
        ("\n/* open", 2, "never closed"),
        (block(".INPT(x, {})"), 2, "'INPT' is not a clause"),
        (block("INPUT(x, {})"), 2, "expected '.'"),
        (block(".INPUT(x, TensorType({})"), 2, "parentheses of this INPUT are not closed"),
        (block(".INPUT(x)"), 2, "expected ','"),
        (block(".INPUT(x, {})\n.OPTIONAL_INPUT(x, {})"), 3, "already has the input 'x'"),
        (block(".ATTR(a, Integer, 1)"), 2, "'Integer' is not a kind"),
        (block(".ATTR(a, Int)"), 2, "or use REQUIRED_ATTR"),
        (block(".REQUIRED_ATTR(a, Int, 1)"), 2, "only ATTR takes a default"),
        (block('.ATTR(a, Int, "1")'), 2, "not a valid Int"),
        (block(".ATTR(a, Int, 1 << 63)"), 2, "out of range"),
        (block(".ATTR(a, Float, 1 / 0)"), 2, "cannot compute '/'"),
        (block(".ATTR(a, Int, int(1e10))"), 2, "out of the range of int"),
        (block(".ATTR(a, Int, int(NAN))"), 2, "cannot compute 'int'"),
        (block(".ATTR(a, Int, static_cast<Mode>(1))"), 2, "'Mode' is not one of the types"),
        (block(".ATTR(a, Int, numeric_limits<int>::infinity())"), 2, "not one of the limits"),
        (block(".ATTR(a, Int, kUnknown)"), 2, "'kUnknown' is not a constant"),
        (block(f".ATTR(a, ListInt, {'{' * 5000})"), 2, "nests more than"),
    ],
)
def test_a_malformed_block_gets_its_line_and_cause(text, line, cause):
    with pytest.raises(InputError, match=rf"^f\.h:{line}: .*{cause}"):
        parse_header(text, "f.h")


def test_includes_and_folders(tmp_path):
    files = {
        "ops/a.h": '#include "sub/b.h"\n#include "c.h"\n#include "absent.h"\n#include <d.h>\n',
        "ops/sub/b.h": '#include "../a.h"\n// #include "d.h"\n',
        "ops/d.h": "",
        "ops/e.txt": "",
        "far/c.h": "",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text + block(name=(tmp_path / path).stem))

    def names(path, *search):
        return "".join(x.name for x in read_headers([tmp_path / path], search).prototypes)

    assert names("ops/a.h") == "ab"
    assert names("ops/a.h", tmp_path / "far") == "abc"
    assert names("ops") == "abd"


def test_damaged_headers():
    assert 50 < sum(map(fuzz_headers.check, range(400))) < 350
