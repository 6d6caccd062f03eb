"""`REG_OP` blocks in C++ text. Whatever lies between them is skipped."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from milliner.dialects.errors import InputError
from milliner.dialects.es.prototypes.defaults import read_default, string_in
from milliner.dialects.es.prototypes.dtypes import BY_SPELLING, CODES, SETS
from milliner.dialects.es.prototypes.model import (
    Arity,
    Attribute,
    AttributeKind,
    Port,
    Prototype,
    Symbol,
)
from milliner.dialects.es.prototypes.tokens import Cursor, Token, tokens_in

BEGIN, END = "REG_OP", "OP_END_FACTORY_REG"

_PORTS = {
    **{f"{arity.value}INPUT": ("input", arity) for arity in Arity},
    **{f"{arity.value}OUTPUT": ("output", arity) for arity in (Arity.ONE, Arity.DYNAMIC)},
    **{f"{arity.value}GRAPH": ("subgraph", arity) for arity in (Arity.ONE, Arity.DYNAMIC)},
}
_CLAUSES = *_PORTS, "ATTR", "REQUIRED_ATTR", "DATATYPE", END
_WRAPPERS = "ge", "TensorType", "ListTensorType", "DataType"
_KINDS = {kind.value: kind for kind in AttributeKind}
_INCLUDE = re.compile(r'#\s*include\s*("[^"]+"|<[^>]+>)')


@dataclass
class Header:
    prototypes: list[Prototype] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)  # Each in its quotes or angle brackets.
    warnings: list[tuple[str, str]] = field(default_factory=list)  # Where, and what.


def parse_header(text: str, file: str) -> Header:
    header, tokens, docs = Header(), list[Token](), dict[int, str]()
    for token in tokens_in(text, file):
        if token.kind == "comment":
            if token.text.startswith(("/**", "/*!")) and (doc := _docstring(token.text)):
                docs[len(tokens)] = doc
        elif token.kind != "directive":
            tokens.append(token)
        elif include := _INCLUDE.match(token.text):
            header.includes.append(include[1])
            docs.pop(len(tokens), None)
    cursor = Cursor(tokens, file, tokens[-1].line if tokens else 1)
    while (token := cursor.peek()).kind != "end":
        if token.text == END:
            raise cursor.error(f"this {END} has no {BEGIN} before it")
        if token.text == BEGIN:
            doc = docs.get(cursor.position, "")
            header.prototypes.append(_Block(cursor, header).read(doc))
        else:
            cursor.take()
    return header


@cache
def parse_prototype(text: str) -> Prototype:
    """Read one block, as the IR or a generated module holds it."""
    try:
        header = parse_header(text, "")
    except InputError as error:
        raise InputError(f"its prototype is malformed: {error.message}") from None
    if len(header.prototypes) != 1:
        raise InputError(f"expected one {BEGIN} block, not {text[:60]!r}")
    return header.prototypes[0]


class _Block:
    def __init__(self, cursor: Cursor, header: Header) -> None:
        self.cursor, self.header = cursor, header
        self.first = cursor.take()
        self.name = self._operator_name(BEGIN)
        self.ports: list[tuple[str, Port, Sequence[Token]]] = []
        self.attributes: list[Attribute] = []
        self.symbols: dict[str, Symbol] = {}
        self.names: set[tuple[str, str]] = set()

    def read(self, doc: str) -> Prototype:
        cursor = self.cursor
        while (word := self._clause_word()).text != END:
            self._clause(word, self._arguments(word))
        if (closing := self._operator_name(END)) != self.name:
            raise cursor.error(f"{BEGIN}({self.name}) ends with {END}({closing})", word)
        ports: dict[str, tuple[Port, ...]] = {"input": (), "subgraph": (), "output": ()}
        declared = set(self.symbols)
        for role, port, written in self.ports:
            ports[role] += (self._typed(port, written, declared),)
        for promoted in [each for symbol in self.symbols.values() for each in symbol.promotes]:
            self.symbols.setdefault(promoted, Symbol(promoted))
        return Prototype(
            self.name,
            ports["input"],
            ports["subgraph"],
            tuple(self.attributes),
            ports["output"],
            tuple(self.symbols.values()),
            doc=doc,
            where=cursor.where(self.first),
        )

    def _operator_name(self, macro: str) -> str:
        self.cursor.expect("(", f"after {macro}")
        name = self.cursor.name("the name of an operator")
        self.cursor.expect(")", f"after {macro}({name}")
        return name

    def _clause_word(self) -> Token:
        cursor = self.cursor
        if cursor.peek().kind == "end" or cursor.peek().text in (BEGIN, ";", "}"):
            raise cursor.error(f"{BEGIN}({self.name}) lacks its .{END}({self.name})", self.first)
        cursor.expect(".", f"and a clause of {self.name}")
        if cursor.peek().text not in _CLAUSES:
            raise cursor.error(f"{cursor.peek()} is not a clause: use {', '.join(_CLAUSES)}")
        return cursor.take()

    def _arguments(self, word: Token) -> Cursor:
        """What a clause has in its parentheses, which are all that need to balance."""
        cursor, depth, inside = self.cursor, 1, list[Token]()
        cursor.expect("(", f"after {word.text}")
        while True:
            token = cursor.take()
            if token.kind == "end" or (token.text == "." and cursor.peek().text in _CLAUSES):
                raise cursor.error(f"the parentheses of this {word.text} are not closed", word)
            depth += (token.text == "(") - (token.text == ")")
            if not depth:
                return Cursor(inside, cursor.file, token.line)
            inside.append(token)

    def _clause(self, word: Token, arguments: Cursor) -> None:
        other = "symbol" if word.text == "DATATYPE" else "attribute"
        role, arity = _PORTS.get(word.text, (other, Arity.ONE))
        is_quoted = role == "symbol" and arguments.peek().kind == "string"
        name = _symbol(arguments.take()) if is_quoted else arguments.name(f"the {role}'s name")
        if (role, name) in self.names:
            raise arguments.error(f"{self.name} already has the {role} '{name}'", word)
        self.names.add((role, name))
        if role == "subgraph":
            arguments.expect_end(f"after '{name}'")
            self.ports.append((role, Port(name, arity), ()))
            return
        arguments.expect(",", f"after '{name}'")
        if role == "attribute":
            self.attributes.append(_attribute(name, arguments, word.text == "ATTR"))
        elif not (written := arguments.rest()):
            raise arguments.error(f"the {role} '{name}' needs a type")
        elif role != "symbol":
            self.ports.append((role, Port(name, arity), written))
        elif any(token.text == "Promote" for token in written):
            sources = tuple(_symbol(token) for token in written if token.kind == "string")
            self.symbols[name] = Symbol(name, promotes=sources)
        else:
            self.symbols[name] = Symbol(name, self._dtypes(name, written))

    def _typed(self, port: Port, written: Sequence[Token], declared: set[str]) -> Port:
        words = [x for x in written if x.kind != "mark" and x.text not in _WRAPPERS]
        if len(words) == 1 and words[0].kind == "string" and (symbol := _symbol(words[0])):
            self.symbols.setdefault(symbol, Symbol(symbol))
            return Port(port.name, port.arity, symbol=symbol)
        if len(written) == 1 and written[0].text in declared:
            return Port(port.name, port.arity, symbol=written[0].text)
        return Port(port.name, port.arity, self._dtypes(port.name, written))

    def _dtypes(self, name: str, written: Sequence[Token]) -> tuple[str, ...]:
        """Only the words of a type count, since no compiler ever checked its punctuation."""
        found: list[str] = []
        for token in written:
            if token.text in BY_SPELLING or token.text in SETS:
                found += SETS.get(token.text) or [BY_SPELLING[token.text]]
            elif token.kind != "mark" and token.text not in _WRAPPERS:
                message = f"{token} is not a dtype or a set, so '{name}' of {self.name} takes any"
                self.header.warnings.append((self.cursor.where(token), message))
                found += CODES
        return () if set(found) == set(CODES) else tuple(dict.fromkeys(found))


def _attribute(name: str, arguments: Cursor, has_default: bool) -> Attribute:
    if arguments.peek().text not in _KINDS:
        kinds = ", ".join(kind.value for kind in AttributeKind if kind is not AttributeKind.ANY)
        raise arguments.error(f"{arguments.peek()} is not a kind of attribute: use {kinds}")
    kind = _KINDS[arguments.take().text]
    if not has_default:
        arguments.expect_end(f"in '{name}': only ATTR takes a default")
        return Attribute(name, kind)
    arguments.expect(",", f"and a default for '{name}' (or use REQUIRED_ATTR)")
    return Attribute(name, kind, read_default(arguments, kind, name))


def _symbol(token: Token) -> str:
    return string_in(token).strip()


def _docstring(comment: str) -> str:
    """A Doxygen comment as plain text. One about the whole file is dropped."""
    is_brief = re.search(r"[@\\]brief\b", comment)
    if re.search(r"[@\\]file\b", comment) or (not is_brief and "copyright" in comment.lower()):
        return ""
    lines = comment[3:-2].rstrip("*").split("\n")
    text = "\n".join(re.sub(r"^\s*\*+", "", x).rstrip().removesuffix(r"\n").rstrip() for x in lines)
    text = re.sub(r"(?m)^[ \t]*[@\\](brief|par)\b[ \t]*", "", textwrap.dedent(text))
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^[ \t]*@li\b", "-", text)).strip()
