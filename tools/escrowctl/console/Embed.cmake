# Writes OUTPUT, which defines PageFiles() of page_files.h with the text of FILES.
set(entries "")
foreach(path IN LISTS FILES)
  file(RELATIVE_PATH name "${CMAKE_CURRENT_LIST_DIR}/page" "${path}")
  file(READ "${path}" text)
  string(APPEND entries "    {\"${name}\", R\"page_file(${text})page_file\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"tools/escrowctl/console/page_files.h\"

static constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
${entries}};

const std::map<std::string_view, std::string_view>& escrow::ctl::PageFiles() {
  static const std::map files(std::begin(kFiles), std::end(kFiles));
  return files;
}
")
