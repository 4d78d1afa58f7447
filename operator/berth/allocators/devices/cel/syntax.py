"""The syntax tree of an expression, as the engine serializes it: cel.expr.ParsedExpr."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, message_factory, text_format

Expr: TypeAlias = Any

# Only the fields that are read or changed. The others pass through.
_SCHEMA = """
name: "cel_syntax.proto"
message_type {
  name: "Envelope"
  field {name: "parsed" number: 2 type: TYPE_MESSAGE type_name: "Parsed"}
}
message_type {
  name: "Parsed"
  field {name: "root" number: 2 type: TYPE_MESSAGE type_name: "Expr"}
}
message_type {
  name: "Expr"
  oneof_decl {name: "kind"}
  field {name: "constant" number: 3 type: TYPE_MESSAGE type_name: "Constant" oneof_index: 0}
  field {name: "ident" number: 4 type: TYPE_MESSAGE type_name: "Ident" oneof_index: 0}
  field {name: "select" number: 5 type: TYPE_MESSAGE type_name: "Select" oneof_index: 0}
  field {name: "call" number: 6 type: TYPE_MESSAGE type_name: "Call" oneof_index: 0}
  field {name: "list" number: 7 type: TYPE_MESSAGE type_name: "List" oneof_index: 0}
  field {name: "map" number: 8 type: TYPE_MESSAGE type_name: "Map" oneof_index: 0}
  field {name: "loop" number: 9 type: TYPE_MESSAGE type_name: "Loop" oneof_index: 0}
}
message_type {
  name: "Constant"
  field {name: "number" number: 3 type: TYPE_INT64}
  field {name: "text" number: 6 type: TYPE_STRING}
  field {name: "data" number: 7 type: TYPE_BYTES}
}
message_type {
  name: "Ident"
  field {name: "name" number: 1 type: TYPE_STRING}
}
message_type {
  name: "Select"
  field {name: "operand" number: 1 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "field" number: 2 type: TYPE_STRING}
  field {name: "is_has" number: 3 type: TYPE_BOOL}
}
message_type {
  name: "Call"
  field {name: "target" number: 1 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "function" number: 2 type: TYPE_STRING}
  field {name: "args" number: 3 type: TYPE_MESSAGE type_name: "Expr" label: LABEL_REPEATED}
}
message_type {
  name: "List"
  field {name: "items" number: 1 type: TYPE_MESSAGE type_name: "Expr" label: LABEL_REPEATED}
}
message_type {
  name: "Map"
  field {name: "message" number: 1 type: TYPE_STRING}
  field {name: "entries" number: 2 type: TYPE_MESSAGE type_name: "Entry" label: LABEL_REPEATED}
}
message_type {
  name: "Entry"
  field {name: "key" number: 3 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "value" number: 4 type: TYPE_MESSAGE type_name: "Expr"}
}
message_type {
  name: "Loop"
  field {name: "variable" number: 1 type: TYPE_STRING}
  field {name: "range" number: 2 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "accumulator" number: 3 type: TYPE_STRING}
  field {name: "initial" number: 4 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "condition" number: 5 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "step" number: 6 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "result" number: 7 type: TYPE_MESSAGE type_name: "Expr"}
  field {name: "second_variable" number: 8 type: TYPE_STRING}
}
"""
_FILE = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
Envelope: Any = message_factory.GetMessages([_FILE])["Envelope"]

INDEX, OPTIONAL_INDEX, OPTIONAL_SELECT = "_[_]", "_[?_]", "_?._"


def kind_of(expr: Expr) -> str:
    return str(expr.WhichOneof("kind"))


def operands(call: Any) -> list[Expr]:
    """Returns a call's target, if it has one, and its arguments."""
    return [call.target, *call.args] if call.HasField("target") else list(call.args)


def text_of(expr: Expr) -> str | None:
    """Returns the value of a string literal."""
    return expr.constant.text if expr.constant.HasField("text") else None


def is_bind(loop: Any) -> bool:
    """`cel.bind` is parsed as a loop over nothing, whose accumulator is the variable."""
    return bool(loop.variable == "#unused")


def children(expr: Expr) -> list[Expr]:
    match kind_of(expr):
        case "select":
            return [expr.select.operand]
        case "call":
            return operands(expr.call)
        case "list":
            return list(expr.list.items)
        case "map":
            return [part for each in expr.map.entries for part in (each.key, each.value)]
        case "loop":
            loop = expr.loop
            return [loop.range, loop.initial, loop.condition, loop.step, loop.result]
    return []


def walk(root: Expr) -> Iterator[Expr]:
    waiting = [root]
    while waiting:
        yield (expr := waiting.pop())
        waiting += children(expr)
