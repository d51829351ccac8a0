package escrow.springtest;

import escrow.spring.EscrowTemplate;
import jakarta.persistence.Column;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityListeners;
import jakarta.persistence.Id;
import jakarta.persistence.PostPersist;
import jakarta.persistence.Transient;

/** An entity whose INSERT waits for the flush, and may then send a message. */
@Entity
@EntityListeners(Purchase.Announcer.class)
public class Purchase {
  @Id private String id;
  @Column(length = 10) private String label;
  @Transient private String topic;
  @Transient private Runnable afterInsert = () -> { };

  protected Purchase() {}

  Purchase(String id, String label, String topic) {
    this.id = id;
    this.label = label;
    this.topic = topic;
  }

  Purchase afterInsert(Runnable callback) {
    afterInsert = callback;
    return this;
  }

  /** Hibernate has Spring make this while JPA starts. */
  public static class Announcer {
    private final EscrowTemplate escrow;

    public Announcer(EscrowTemplate escrow) {
      this.escrow = escrow;
    }

    @PostPersist
    void announce(Purchase purchase) {
      purchase.afterInsert.run();
      if (purchase.topic != null) {
        escrow.send(purchase.topic, purchase.label);
      }
    }
  }
}
