package escrow.jms.internal.classic;

import com.google.common.base.Splitter;
import com.google.common.collect.Iterables;
import com.google.common.primitives.Ints;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Message;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Objects;

/** The versions of the provider and of its API. */
public final class MetaData implements ConnectionMetaData {
  private static final boolean IS_JAVAX = Message.class.getName().startsWith("javax.");
  private static final String VERSION =
      Objects.requireNonNullElse(MetaData.class.getPackage().getImplementationVersion(), "0.0");

  @Override
  public String getJMSVersion() {
    return getJMSMajorVersion() + "." + getJMSMinorVersion();
  }

  @Override
  public int getJMSMajorVersion() {
    return IS_JAVAX ? 2 : 3;
  }

  @Override
  public int getJMSMinorVersion() {
    return IS_JAVAX ? 0 : 1;
  }

  @Override
  public String getJMSProviderName() {
    return "Escrow";
  }

  @Override
  public String getProviderVersion() {
    return VERSION;
  }

  @Override
  public int getProviderMajorVersion() {
    return partOfVersion(0);
  }

  @Override
  public int getProviderMinorVersion() {
    return partOfVersion(1);
  }

  @Override
  public Enumeration<String> getJMSXPropertyNames() {
    return Collections.enumeration(List.of("JMSXDeliveryCount", "JMSXGroupID", "JMSXGroupSeq"));
  }

  /** In an application's own jar of everything, the version may be any text. */
  private static int partOfVersion(int index) {
    String part = Iterables.get(Splitter.on('.').split(VERSION), index, "");
    return Objects.requireNonNullElse(Ints.tryParse(part), 0);
  }
}
