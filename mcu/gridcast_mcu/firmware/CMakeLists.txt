# The ESP-IDF port. NOT built with Espressif's tools, and NOT run on hardware.
cmake_minimum_required(VERSION 3.16)
include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(gridcast_node)
