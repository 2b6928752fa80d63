"""The columns in which a collected table says how each product came to be shown."""

EXPLORED, PROPENSITY, SHOWN_AT = COLUMNS = "explored", "propensity", "shown_at"
