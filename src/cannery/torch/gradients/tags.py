"""A call's format tags, for rules that depend on a layout or hand it on to a gradient operator."""

import json

from cannery.model.formats import Format, as_tag


def format_of(port: str, formats: str | None) -> Format:
    """The layout that the JSON of a checked call gives a port."""
    return as_tag((json.loads(formats or "{}") or {}).get(port, Format.ND)).format


def only_tag_of(port: str, formats: str | None) -> str:
    """That JSON for another operator, which shares just this port."""
    return json.dumps({port: format_of(port, formats)})
