"""Numbers as people read them."""


def money(amount: float, currency: str = "") -> str:
    """
    >>> money(-7883.321, "£"), money(0.004), money(5, "kr")
    ('-£7,883.32', '0.004', '5.00 kr')
    """
    size = f"{abs(amount):,.2f}" if abs(amount) >= 0.1 or not amount else f"{abs(amount):.2g}"
    return "-" * (amount < 0) + (f"{size} {currency}" if currency.isalpha() else currency + size)


def percent(share: float) -> str:
    """Never rounded to nothing, or to all.

    >>> [percent(share) for share in (0, 0.00042, 0.005, 0.034, 0.294, 0.9996)]
    ['0%', '0.042%', '0.5%', '3.4%', '29%', 'over 99%']
    """
    if 0.995 <= share < 1:
        return "over 99%"
    return (
        f"{float(f'{100 * share:.2g}'):f}".rstrip("0").rstrip(".") + "%"
        if share < 0.1
        else f"{share:.0%}"
    )
