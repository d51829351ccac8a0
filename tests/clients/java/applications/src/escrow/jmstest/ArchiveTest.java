package escrow.jmstest;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;

import java.nio.file.Path;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.Test;
import org.springframework.beans.BeanUtils;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;

/** The .rar that the build makes. */
public class ArchiveTest {
  private static final Path RAR =
      Path.of(System.getProperty("escrow.root"), "build/release/java/escrow.rar");

  @Test
  public void itHasTheLibrariesAndNoneOfTheServersApis() throws Exception {
    try (ZipFile rar = new ZipFile(RAR.toFile())) {
      String names = rar.stream().map(ZipEntry::getName).toList().toString();
      for (String jar : List.of("escrow-jca-", "escrow-jms-", "escrow-client-", "grpc-netty")) {
        assertTrue(names, names.contains(jar));
      }
      assertFalse(names, names.contains("jakarta"));
    }
  }

  @Test
  public void itsDescriptorNamesClassesAndPropertiesThatExist() throws Exception {
    try (ZipFile rar = new ZipFile(RAR.toFile())) {
      NodeList elements = DocumentBuilderFactory.newInstance().newDocumentBuilder()
          .parse(rar.getInputStream(rar.getEntry("META-INF/ra.xml"))).getElementsByTagName("*");
      Class<?> bean = null;
      Class<?> promised = Object.class;
      int properties = 0;
      for (int i = 0; i < elements.getLength(); i++) {
        Element element = (Element) elements.item(i);
        String text = element.getTextContent();
        if (element.getTagName().endsWith("-class")) {
          bean = Class.forName(text);
          assertTrue(text, promised.isAssignableFrom(bean));
          promised = Object.class;
        } else if (element.getTagName().matches("(connection.*|adminobject)-interface")) {
          promised = Class.forName(text);
        } else if (element.getTagName().equals("config-property-name")) {
          assertNotNull(text, BeanUtils.getPropertyDescriptor(bean, text).getWriteMethod());
          properties++;
        }
      }
      assertEquals(9, properties);
    }
  }
}
