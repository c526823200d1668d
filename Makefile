PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check

# The folders are listed too, so that removing an interface also rebuilds the bundle.
BUNDLE_SOURCES := ros2_ws/pyproject.toml $(shell find ros2_ws/bundle ros2_ws/src/pspl_interfaces)

.PHONY: setup demo test lint wheels base system-packages
.NOTPARALLEL:

setup: $(VENV)/.core-installed $(VENV)/.bundle-installed

demo: setup
	$(BIN)/pspl demo

test: setup
	ROS_PYTHON_CHECK_FIELDS=1 $(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

base: setup
	$(BIN)/pspl sim base --work base-work --out src/skill_manager/small_base.safetensors

# setuptools would ship files that an earlier build left in build/.
wheels: | $(BIN)/pip
	rm -rf build dist
	$(PIP) wheel --no-deps --wheel-dir dist . ./ros2_ws

$(BIN)/pip: | system-packages
	@echo "Creating $(VENV)"
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing pspl, its dependencies and the development tools into $(VENV) (about 6 GB)"
	$(PIP) install --constraint constraints.txt --editable '.[dev]'
	@touch $@

$(VENV)/.bundle-installed: $(BUNDLE_SOURCES) constraints.txt | $(BIN)/pip
	@echo "Compiling the ROS interfaces and installing pspl-ros with the ROS wheels into $(VENV)"
	$(PIP) install --constraint constraints.txt --editable ./ros2_ws
	@touch $@

define PYTHON_PACKAGES_MISSING
import importlib.util, pathlib, platform, sys, sysconfig
if (sys.platform, platform.machine()) != ("linux", "x86_64") or not (3, 10) <= sys.version_info[:2] <= (3, 14):
    sys.exit("The ROS wheels need x86-64 Linux and Python 3.10 to 3.14 (make PYTHON=...); see docs/install.md.")
python = "python" + sysconfig.get_python_version()
if not pathlib.Path(sysconfig.get_path("include"), "Python.h").exists():
    print(python + "-dev")
if not importlib.util.find_spec("ensurepip"):
    print(python + "-venv")
endef
export PYTHON_PACKAGES_MISSING

system-packages:
	@set -e; \
	if command -v $(PYTHON) >/dev/null; then missing=$$($(PYTHON) -c "$$PYTHON_PACKAGES_MISSING"); \
	elif [ "$(PYTHON)" = python3 ]; then missing="python3 python3-dev python3-venv"; \
	else echo "$(PYTHON) was not found." >&2; exit 1; fi; \
	for program in cmake g++; do command -v $$program >/dev/null || missing="$$missing $$program"; done; \
	PATH="$$PATH:/sbin" ldconfig -p | grep -q libOSMesa || missing="$$missing libosmesa6"; \
	[ -n "$$missing" ] || exit 0; \
	command -v apt-get >/dev/null || { echo "Install your system's equivalents of:" $$missing >&2; exit 1; }; \
	if [ "$$(id -u)" = 0 ]; then sudo=; else sudo=sudo; fi; \
	echo "Installing system packages with" $$sudo "apt-get:" $$missing; \
	$$sudo apt-get update; \
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $$missing
