# Decoding pictures, for the daemon and the CLI.
add_library(opwell_codecs STATIC
  baseline.cc bmp.cc bmp_runs.cc canvas.cc cielab.cc gif.cc jpeg.cc jpeg_header.cc metadata.cc
  picture.cc png.cc png_header.cc tiff.cc tiff_file.cc webp.cc)
target_link_libraries(opwell_codecs PUBLIC opwell_common absl::function_ref
  PRIVATE GIF::GIF JPEG::JPEG PNG::PNG PkgConfig::tiff PkgConfig::webp ZLIB::ZLIB)
if(avif_FOUND)
  target_sources(opwell_codecs PRIVATE avif.cc yuv.cc)
  target_link_libraries(opwell_codecs PRIVATE PkgConfig::avif)
  set_source_files_properties(picture.cc PROPERTIES COMPILE_DEFINITIONS OPWELL_HAS_AVIF)
endif()
# Optional. Without it, CIELAB TIFF files are refused.
pkg_check_modules(lcms IMPORTED_TARGET GLOBAL lcms2)
if(lcms_FOUND)
  target_link_libraries(opwell_codecs PRIVATE PkgConfig::lcms)
  set_source_files_properties(cielab.cc PROPERTIES COMPILE_DEFINITIONS OPWELL_HAS_LCMS)
endif()
