# The arguments are nodes, the least of them in sync, epochs and restarts, and then a rule to take out.
function(escrow_model_test name)
  add_test(NAME Model.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check.sh" ${ARGN})
  set_tests_properties(Model.${name} PROPERTIES LABELS model TIMEOUT 300)
endfunction()

escrow_model_test(HoldsForThreeNodes 3 2 3 1)
escrow_model_test(HoldsForThreeNodesAndTwoLostDisks 3 2 2 2)
escrow_model_test(HoldsForThreeRestarts 3 3 2 3)
escrow_model_test(HoldsForFourEpochs 2 1 4 2)

foreach(rule
    CATCHING_UP_FOR_TRUST
    CATCHING_UP_TO_JOIN
    COMPARE_AND_SWAP
    COMPARISON
    COUNTING_BEFORE_PROPOSING
    DISTRUST_AFTER_RESTART
    DROPPING_THROUGH_ETCD
    EPOCH_FROM_ETCD
    FIRST_BATCH
    IN_SYNC_TO_LEAD
    LEADERS_OWN_SYNC
    MAJORITY
    PROMISES
    REWIND
    ROUNDS)
  escrow_model_test(FailsWithout.${rule} 2 1 4 2 ${rule})
endforeach()

# It takes three nodes for a majority to be fewer than all.
foreach(rule INTACT_DISKS LIMIT_ON_OLDER_DISKS UNMARKING_AN_EMPTY_LOG)
  escrow_model_test(FailsWithout.${rule} 3 3 2 2 ${rule})
endforeach()
escrow_model_test(FailsWithout.CATCHING_UP_TO_BE_INTACT 3 3 2 3 CATCHING_UP_TO_BE_INTACT)

escrow_model_test(HoldsWhenEtcdIsLostOrRestored --etcd-fails 3 2 2 0)
foreach(rule DIGESTS EVERY_MEMBER HALTING LINEAGE_IN_ETCD LINEAGE_IN_GREETINGS)
  escrow_model_test(FailsWithout.${rule} --etcd-fails 3 2 2 0 ${rule})
endforeach()
escrow_model_test(FailsWithout.REFUSING_FORKS --etcd-fails 3 2 3 0 REFUSING_FORKS)
