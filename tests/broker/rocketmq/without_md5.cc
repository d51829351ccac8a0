// Preloaded into a broker, this makes MD5 fail as it does where OpenSSL's policy forbids it: the
// digest has a name, and no provider that is loaded implements it.
#include <openssl/evp.h>

const EVP_MD* EVP_md5() { return EVP_md4(); }
