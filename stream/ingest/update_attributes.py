"""What one update of a customer or a product says. A worker checks posted ones by this too."""

from typing import Any

from needrate.common.stock import is_about_stock
from needrate.common.values import is_null
from needrate.events.decoding.mapping import UpdateMapping
from needrate.store.attribute_reader import AttributeReader, BadAttribute

from .debezium import changed_columns, is_deletion, path_of_row, with_numbers


def attributes_of(
    message: dict[str, Any], mapping: UpdateMapping, reader: AttributeReader
) -> dict[str, object] | None:
    """None for a deletion. Raises BadAttribute."""
    given = mapping.attributes_in(message)
    if is_deletion(message) or is_deletion(given):
        return None
    if path := path_of_row(given):
        advice = f"add {mapping.option} attributes={path}"
        raise BadAttribute(f"its attributes are in an envelope; {advice}")
    if not (attributes := reader.read(with_numbers(given))):
        raise BadAttribute(
            f"it names no attribute; see {mapping.option}. In Protobuf, a false or a 0 is sent only"
            " if its field is `optional`"
        )
    if mapping.owner == "product":  # Avro has a null for each field that it leaves out.
        attributes = {
            column: value
            for column, value in attributes.items()
            if not (is_about_stock(column) and is_null(str(value)))
        }
    return changed_columns(attributes)


def variant_refusal(variant: str, product: str) -> str:
    """One size that sells out must not take its whole product off sale."""
    return (
        f'"{variant:.100}" is folded into the product "{product:.100}"; update that, or train with'
        " --parent to keep each variant's stock and price"
    )
