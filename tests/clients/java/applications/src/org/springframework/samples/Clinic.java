package org.springframework.samples;

import escrow.spring.EscrowListener;

/** Spring's sample applications, on which people try a starter, are in this package. */
public class Clinic {
  @EscrowListener("visits")
  void book() {}
}
