"""The kinds of thing that a customer does with a product, and other people's words for them."""

import re
from collections.abc import Mapping
from typing import Any, Literal, get_args

Kind = Literal["view", "cart", "purchase", "return", "dislike"]
Meaning = Kind | Literal["ignore"]

KINDS: tuple[Kind, ...] = get_args(Kind)
VIEW, CART, PURCHASE, RETURN, DISLIKE = range(len(KINDS))

OTHER_NAMES_FOR_KIND = "type", "event", "action"

_WORDS: dict[Meaning, str] = {
    "view": "viewed, click, view_item, select_item, Product Viewed, Product Clicked",
    "cart": """add_to_cart, add_to_wishlist, Product Added, Product Added to Wishlist,
        Wishlist Product Added to Cart""",
    "purchase": """purchased, buy, bought, order, transaction, Order Completed, Completed Order,
        Product Reviewed""",
    "return": "returned, refund, refunded, Order Refunded, Order Cancelled",
    "dislike": "disliked",
    # GA4's and Segment's events that show no choice of a product, or one that was counted before.
    "ignore": """view_item_list, view_cart, remove_from_cart, begin_checkout, add_shipping_info,
        add_payment_info, view_promotion, select_promotion, page_view, screen_view, session_start,
        first_visit, user_engagement, scroll, search, view_search_results, login, sign_up, share,
        Products Searched, Product List Viewed, Product List Filtered, Promotion Viewed,
        Promotion Clicked, Product Removed, Cart Viewed, Checkout Started, Checkout Step Viewed,
        Checkout Step Completed, Payment Info Entered, Order Updated, Coupon Entered,
        Coupon Applied, Coupon Denied, Coupon Removed, Product Removed from Wishlist,
        Product Shared, Cart Shared""",
}


def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", word.casefold()) or word.strip()


_MEANINGS = {
    _letters(word): meaning
    for meaning, words in _WORDS.items()
    for word in (meaning, *words.split(","))
}


def meaning_of(word: str, means: Mapping[str, Meaning] | None = None) -> Meaning | None:
    """None for a word that is not known. A shop's own `means` come first.

    >>> [meaning_of(word, {"Liked": "cart"}) for word in ("ViewItem", "liked", "page_view", "x")]
    ['view', 'cart', 'ignore', None]
    """
    letters = _letters(word)
    own_words = (meaning for given, meaning in (means or {}).items() if _letters(given) == letters)
    return next(own_words, None) or _MEANINGS.get(letters)


def misplaced_kind(
    entry: Any, assumed: Kind, means: Mapping[str, Meaning] | None, is_negative: bool
) -> str | None:
    """For an entry with no `kind`, what is wrong if it says under another name what was done.

    A `type` that is no word for a kind may be the product's.
    """
    agreeing = (assumed, "return") if is_negative else (assumed,)
    for name in OTHER_NAMES_FOR_KIND:
        if (word := getattr(entry, name)) and isinstance(word, str):
            meaning = meaning_of(word, means)
            if meaning not in agreeing and (meaning or name != "type"):
                return (
                    f'has "{name}": "{word:.100}" and no `kind`, so it would be read as a'
                    f" {agreeing[-1]}; give what the customer did as `kind`"
                )
    return None
