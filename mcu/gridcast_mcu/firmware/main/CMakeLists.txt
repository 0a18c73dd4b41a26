idf_component_register(SRC_DIRS "." "../src" INCLUDE_DIRS "../src")
target_compile_options(${COMPONENT_LIB} PRIVATE -Os -ffp-contract=off -fno-fast-math)
