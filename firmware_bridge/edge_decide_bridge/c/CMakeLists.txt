cmake_minimum_required(VERSION 3.13)
project(edge_decide LANGUAGES C)

add_library(edge_decide STATIC src/edge_decide.c)
target_include_directories(edge_decide PUBLIC src)
target_compile_features(edge_decide PUBLIC c_std_99)
