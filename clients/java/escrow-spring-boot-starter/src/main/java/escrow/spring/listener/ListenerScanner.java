package escrow.spring.listener;

import escrow.spring.EscrowListener;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils.MethodFilter;

/** Finds the listeners by the beans' types, so that it misses no lazy bean. */
final class ListenerScanner {
  private ListenerScanner() {}

  static List<ListenerMethod> scan(ConfigurableListableBeanFactory beans, String defaultGroup) {
    Map<List<String>, ListenerMethod> found = new LinkedHashMap<>();
    for (String name : beans.getBeanNamesForType(Object.class)) {
      Class<?> target = AutoProxyUtils.determineTargetClass(beans, name);
      if (target == null || ScopedProxyUtils.isScopedTarget(name)) {
        continue;
      }
      Class<?> type = ClassUtils.getUserClass(target);
      for (Method method : annotatedMethods(type)) {
        ListenerMethod listener = new ListenerMethod(
            beans.getBean(name), type, method, defaultGroup, beans::resolveEmbeddedValue);
        ListenerMethod rival = found.put(listener.subscription(), listener);
        if (rival != null) {
          throw new IllegalStateException(rival + " and " + listener + " would each get only some "
              + "of the messages of " + listener.topic() + ". Give one a group of its own");
        }
      }
    }
    return new ArrayList<>(found.values());
  }

  private static Set<Method> annotatedMethods(Class<?> type) {
    if (!AnnotationUtils.isCandidateClass(type, EscrowListener.class)) {
      return Set.of();
    }
    MethodFilter annotated =
        method -> AnnotatedElementUtils.hasAnnotation(method, EscrowListener.class);
    try {
      return MethodIntrospector.selectMethods(type, annotated);
    } catch (IllegalStateException unresolvable) {
      // A library's bean may have a method whose types are not on the class path.
      return Set.of();
    }
  }
}
