"""Which extra of the package brings a library."""

_EXTRAS = {
    "train": (
        "joblib",
        "polars",
        "python_calamine",
        "scipy",
        "sklearn",
        "threadpoolctl",
    ),
    "sandbox": ("rattler",),
    "schemas": ("fastavro", "google", "grpc_tools"),
    "aws": ("aws_msk_iam_sasl_signer",),
}


def install_hint(error: ModuleNotFoundError, instead: str | None = None) -> str | None:
    library = (error.name or "").partition(".")[0]
    for extra, libraries in _EXTRAS.items():
        if library in libraries:
            return (
                f"this needs {library}; install it with: pip install 'needrate[{instead or extra}]'"
            )
    return None
