import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** What every Java client needs for the story of shop.h. */
final class Shop {
  private final boolean isVictim;
  private final CountDownLatch restarted = new CountDownLatch(1);

  Shop(String role) {
    isVictim = role.equals("victim");
  }

  /** The clients' threads would keep the process alive after the calling thread has failed. */
  static void exitOnFailure() {
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
  }

  /** Repeats a call until the client has connected again. */
  static <T> T retry(Callable<T> call) throws InterruptedException {
    while (true) {
      try {
        return call.call();
      } catch (Exception failure) {
        System.err.println(failure);
        Thread.sleep(200);
      }
    }
  }

  static void hang() {
    while (true) {
      LockSupport.park();
    }
  }

  /** Picks the sender's own decision for a half. */
  static <T> T decision(String body, T commit, T rollback, T unknown) {
    return switch (body) {
      case "committed", "after" -> commit;
      case "rolled back" -> rollback;
      default -> unknown;
    };
  }

  boolean isVictim() {
    return isVictim;
  }

  String plainBody() {
    return isVictim ? "held" : "flaky";
  }

  List<String> halves() {
    return isVictim ? List.of("paid", "unpaid") : List.of("committed", "rolled back", "late");
  }

  /** Picks the checker's answer for a half. */
  <T> T verdict(String body, T commit, T rollback, T unknown) {
    if (isVictim || body.equals("late") && restarted.getCount() > 0) {
      return unknown;
    }
    return body.equals("unpaid") || body.equals("rolled back") ? rollback : commit;
  }

  /** Handles a delivery, and says whether that succeeded. */
  boolean bill(String body, String fields, boolean isFirstAttempt) {
    if (body.equals("flaky") && isFirstAttempt) {
      return false;
    }
    System.out.println("received " + body + ": " + fields);
    if (isVictim) {
      hang();
    }
    if (body.equals("restarted")) {
      restarted.countDown();
    }
    return true;
  }

  void awaitRestart() throws InterruptedException {
    System.out.println("prepared");
    restarted.await();
  }
}
