escrow_test(storage_test LABEL unit
  SOURCES ../common/units_test.cc commit_log_test.cc copies_test.cc index_test.cc leveldb_store_test.cc
    mend_test.cc padding_test.cc
  LINKS escrow_storage escrow_launcher escrow_inline_host)
