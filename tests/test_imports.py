"""The layers are import-linter's to check. This is about single files."""

import graphlib

import grimp


def test_no_file_imports_another_in_a_cycle_not_even_inside_a_function():
    graph = grimp.build_graph("hvdc_jax", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100
