"""Installs the library and `hml` with pip. No ROS is needed."""

from setuptools import find_packages, setup

setup(
    name="hybrid_model_learning",
    version="0.1.0",
    description="Learns a rover's wheel modes from current and velocity",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["hybrid_model_learning*"]),
    package_data={"": ["py.typed", "*.yaml", "*.html", "*.css", "*.js", "*.msg"]},
    install_requires=[
        "backports.zstd; python_version < '3.14'",
        "duckdb>=1.2",
        "jinja2>=3.1",
        "lz4",
        "numba>=0.60",
        "numpy>=1.26",
        "pydantic>=2.7",
        "pyyaml>=6",
        "rosbags>=0.11",
        "scipy>=1.11",
        "scs>=3.2.4",
        "threadpoolctl>=3.1",
    ],
    extras_require={
        "dask": ["distributed>=2024.1"],
        "test": [
            "distributed",
            "hypothesis",
            "import-linter",
            "matplotlib",
            "mypy",
            "networkx",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-learn",
            "statsmodels",
            "types-PyYAML",
        ],
    },
    entry_points={"console_scripts": ["hml = hybrid_model_learning.cli.main:main"]},
)
