cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(TendonCAD)

set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerTendonCAD")
set(EXTENSION_CONTRIBUTORS "The TendonCAD contributors")
set(EXTENSION_DESCRIPTION "Outlines and measures the supraspinatus tendon on ultrasound, and the spinal canal, dural sac and vertebral bodies on lumbar CT.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerTendonCAD/main/TendonCAD.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerTendonCAD/main/docs/pictures/slicer-spine.jpg")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Slicer silently leaves out any file that is not listed, so the lists are globbed.
macro(tendoncad_collect_files)
  file(GLOB_RECURSE MODULE_PYTHON_RESOURCES RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARGN})
  list(FILTER MODULE_PYTHON_RESOURCES EXCLUDE REGEX "(^|/)(\\.|__pycache__/|CMakeLists\\.txt$)")
  set(MODULE_PYTHON_SCRIPTS ${MODULE_PYTHON_RESOURCES})
  list(FILTER MODULE_PYTHON_SCRIPTS INCLUDE REGEX "\\.py$")
  list(FILTER MODULE_PYTHON_RESOURCES EXCLUDE REGEX "\\.py$")
endmacro()

# The engine is installed beside the two modules.
tendoncad_collect_files(mskcad/*)
slicerMacroBuildScriptedModule(
  NAME mskcad
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  )

add_subdirectory(TendonCAD)
add_subdirectory(SpineSeg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
