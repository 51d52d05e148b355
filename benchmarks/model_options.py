"""The benchmarks that ask a real model choose it with these options, as the CLI does."""

import argparse
from contextlib import AbstractContextManager

from greenroom.cli.endpoint import require_endpoint, served_model
from greenroom.cli.options import ModelOptions


def model_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", help="a model's name, or local: for the embedded one")
    parser.add_argument("--base-url")
    return parser


def chosen_model(arguments: argparse.Namespace) -> AbstractContextManager[dict]:
    """Give a `Runtime`'s arguments. A local model is served until the block ends."""
    options = ModelOptions(model=arguments.model, base_url=arguments.base_url)
    require_endpoint(options)
    return served_model(options)
