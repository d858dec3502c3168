PYTHON ?= python3
STACK ?= starter
VENV := .venv
BIN := $(VENV)/bin

# Between them, these tests use the dependencies, except for building an sdist.
LOWEST := \
	tests/test_bad_input.py \
	tests/test_builders.py::test_a_c_program \
	tests/test_builders.py::test_a_scikit_build_package \
	tests/test_pip_list.py::test_a_private_index_and_an_address \
	tests/test_pip_list.py::test_a_lock_fetches_one_file_from_a_page_with_a_base_and_no_checksums \
	tests/test_conda_packages.py::test_a_package_with_another_checksum_is_never_installed \
	tests/test_patches.py::test_edit_then_save_writes_only_what_changed \
	tests/test_relocation.py::test_a_program_linked_without_our_flags_still_moves \
	tests/test_remote.py::test_a_conan_server_supplies_forgebuild_and_conan_projects \
	tests/test_sources.py::test_only_the_hosts_certificates_are_trusted_and_a_cut_handshake_is_repeated \
	tests/test_sources.py::test_wheels_are_chosen_for_the_profiles_machine_and_python \
	tests/test_staging.py::test_a_pack_is_reproducible_and_gives_an_equal_copy \
	tests/test_toolchains.py::test_a_cross_build_is_checked_under_qemu \
	tests/test_trust.py::test_a_signed_stage_is_taken_and_the_prefix_says_from_where \
	tests/test_trust.py::test_what_is_no_key_is_bad_input

.PHONY: run test test-lowest test-slow test-hours test-gpu-toolkits bytecode lint reference

run: $(VENV)/installed
	$(BIN)/forgebuild build $(STACK) $(ARGS)

test: bytecode
	$(BIN)/pytest -n auto --dist worksteal --durations 10 $(ARGS)

test-lowest:
	@[ -d "$(TEST_OLD_HOST)" ] || { echo "Set TEST_OLD_HOST to what .ci/old-host filled."; exit 2; }
	$(TEST_OLD_HOST)/venv/bin/pytest -n 2 -m "not hours" $(LOWEST) $(ARGS)

test-slow: bytecode
	$(BIN)/pytest -n 2 --dist worksteal --durations 10 -m slow $(ARGS)

test-hours: bytecode
	$(BIN)/pytest -m hours $(ARGS)

test-gpu-toolkits: bytecode
	$(BIN)/pytest -m gpu_toolkit $(ARGS)

# The tests start forgebuild a thousand times, perhaps with PYTHONDONTWRITEBYTECODE set.
bytecode: $(VENV)/installed-dev
	@$(BIN)/python -m compileall -q forgebuild

reference: $(VENV)/installed
	$(BIN)/python docs/write_reference.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" .ci/lint-shell

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
		{ echo "forgebuild needs Python 3.10 or newer. Name one: make PYTHON=python3.11"; exit 2; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed
