package escrow.spring.transaction;

import java.util.ArrayList;
import java.util.List;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.ResourceTransactionManager;

/**
 * Gives each transaction of each transaction manager bean a {@link WatchedTransaction}, from its
 * start. A synchronization that the first send registered would not do: if that send comes from a
 * commit hook or from the ORM's last flush, Spring never calls its {@code beforeCommit}.
 */
public final class TransactionWatcher implements BeanPostProcessor {
  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    if (bean instanceof AbstractPlatformTransactionManager manager
        && bean instanceof ResourceTransactionManager resources) {
      List<TransactionExecutionListener> listeners =
          new ArrayList<>(manager.getTransactionExecutionListeners());
      listeners.add(new Listener(resources));
      manager.setTransactionExecutionListeners(listeners);
    }
    return bean;
  }

  private record Listener(ResourceTransactionManager manager)
      implements TransactionExecutionListener {
    @Override
    public void afterBegin(TransactionExecution execution, Throwable failure) {
      if (failure == null && execution instanceof DefaultTransactionStatus status
          && status.isNewTransaction() && status.isNewSynchronization()) {
        WatchedTransaction.watch(status, manager);
      }
    }

    // Spring calls this after every synchronization's hooks, right before COMMIT.
    @Override
    public void beforeCommit(TransactionExecution execution) {
      if (execution.isNewTransaction()) {
        WatchedTransaction.find()
            .filter(watched -> watched.is(execution))
            .ifPresent(WatchedTransaction::aboutToCommit);
      }
    }
  }
}
