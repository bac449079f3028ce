"""Installs packages from conda-forge into a folder, without needing conda on the machine."""

import argparse
import asyncio
import os

import rattler


async def install(prefix: str, specs: list[str], with_dependencies: bool) -> None:
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=platform)
    if not with_dependencies:
        wanted = [rattler.MatchSpec(spec) for spec in specs]
        records = [record for record in records if any(spec.matches(record) for spec in wanted)]
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-deps", action="store_true", help="leave out what the packages need")
    parser.add_argument("prefix", help="the folder, which ends up holding these packages alone")
    parser.add_argument("specs", nargs="+", help="such as 'fmt 9.*'")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.prefix, arguments.specs, not arguments.no_deps))
    # The work is done. rattler's threads sometimes crash an interpreter that is shutting down.
    os._exit(0)
