package escrow.jmstest;

import com.arjuna.ats.arjuna.common.ObjectStoreEnvironmentBean;
import com.arjuna.ats.arjuna.common.arjPropertyManager;
import com.arjuna.ats.arjuna.common.recoveryPropertyManager;
import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import com.arjuna.ats.internal.arjuna.utils.UuidProcessId;
import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import com.arjuna.ats.jta.common.jtaPropertyManager;
import com.arjuna.ats.jta.recovery.XAResourceRecoveryHelper;
import com.arjuna.common.internal.util.propertyservice.BeanPopulator;
import jakarta.transaction.TransactionManager;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import javax.transaction.xa.XAResource;
import org.springframework.util.FileSystemUtils;

/** This JVM's transaction manager. It opens no port, and recovers only when it is told to. */
final class Narayana {
  /** The property that names the log of another JVM, to share it. */
  static final String LOG_PROPERTY = "escrow.narayana.log";
  static final Path LOG = log();
  static final TransactionManager MANAGER = start();

  private Narayana() {}

  private static Path log() {
    if (System.getProperty(LOG_PROPERTY) != null) {
      return Path.of(System.getProperty(LOG_PROPERTY));
    }
    try {
      Path log = Files.createTempDirectory("escrow-narayana");
      Runtime.getRuntime().addShutdownHook(
          new Thread(() -> FileSystemUtils.deleteRecursively(log.toFile())));
      return log;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static TransactionManager start() {
    for (String store : Arrays.asList(null, "communicationStore", "stateStore")) {
      BeanPopulator.getNamedInstance(ObjectStoreEnvironmentBean.class, store)
          .setObjectStoreDir(LOG.toString());
    }
    arjPropertyManager.getCoreEnvironmentBean().setProcessImplementation(new UuidProcessId());
    arjPropertyManager.getCoordinatorEnvironmentBean().setTransactionStatusManagerEnable(false);
    arjPropertyManager.getCoordinatorEnvironmentBean().setDefaultTimeout(3600);
    recoveryPropertyManager.getRecoveryEnvironmentBean().setRecoveryListener(false);
    recoveryPropertyManager.getRecoveryEnvironmentBean().setRecoveryBackoffPeriod(1);
    jtaPropertyManager.getJTAEnvironmentBean().setOrphanSafetyInterval(0);
    return com.arjuna.ats.jta.TransactionManager.transactionManager();
  }

  /** One round of recovery. It may take a second one to roll back what was never decided. */
  static void recover(XAResource... resources) {
    RecoveryManager manager = RecoveryManager.manager(RecoveryManager.DIRECT_MANAGEMENT);
    XAResourceRecoveryHelper helper = new XAResourceRecoveryHelper() {
      @Override
      public boolean initialise(String unused) {
        return true;
      }

      @Override
      public XAResource[] getXAResources() {
        return resources;
      }
    };
    XARecoveryModule module = XARecoveryModule.getRegisteredXARecoveryModule();
    module.addXAResourceRecoveryHelper(helper);
    manager.scan();
    module.removeXAResourceRecoveryHelper(helper);
  }
}
