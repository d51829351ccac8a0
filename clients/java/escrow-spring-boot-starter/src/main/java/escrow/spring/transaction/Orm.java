package escrow.spring.transaction;

import org.hibernate.FlushMode;
import org.hibernate.Session;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.support.ResourceTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;

/** All that needs JPA's or Hibernate's classes, which an application may lack. */
final class Orm {
  private static final boolean JPA =
      ClassUtils.isPresent("org.springframework.orm.jpa.EntityManagerHolder", loader());
  private static final boolean HIBERNATE = ClassUtils.isPresent("org.hibernate.Session", loader());

  private Orm() {}

  private static ClassLoader loader() {
    return Orm.class.getClassLoader();
  }

  /** Whether the commit of the manager's current transaction will flush a persistence context. */
  static boolean flushesAtCommit(ResourceTransactionManager manager) {
    Object resource = TransactionSynchronizationManager.getResource(manager.getResourceFactory());
    if (!JPA || !(resource instanceof EntityManagerHolder holder)) {
      return false;
    }
    return !(HIBERNATE && holder.getEntityManager().getDelegate() instanceof Session session
        && session.getHibernateFlushMode() == FlushMode.MANUAL);
  }
}
