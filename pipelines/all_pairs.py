"""Train all pairs on a Dask client of your own, and list the pairs that stay hardest."""

import argparse

from distributed import Client, LocalCluster

import dospa


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("--examples", help="override the spec's length")
    parser.add_argument("--scheduler", help="an address; by default a local cluster is started")
    arguments = parser.parse_args()

    with Client(
        arguments.scheduler or LocalCluster(threads_per_worker=1, dashboard_address="127.0.0.1:0")
    ) as client:
        results = dospa.run(arguments.spec, examples=arguments.examples, cluster=client)

    final = results.isel(point=-1)
    errors = (final.mistakes / final.seen).to_pandas().T
    print("Cumulative error of the five hardest pairs:")
    print(errors.loc[errors.min(axis=1).nlargest(5).index].to_string(float_format="{:.2%}".format))


if __name__ == "__main__":
    main()
