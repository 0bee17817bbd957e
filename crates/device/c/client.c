/*
 * A device in C, written from docs/device-format.md on libsodium and OpenSSL. It shares no code
 * with the Rust crate, and the tests hold both to vectors.json.
 *
 *   cc client.c -lsodium -lcrypto -o client
 *   client seal     KEY TYPE PLAINTEXT RANDOM
 *   client filter   KEY TEXT RANDOM
 *   client trapdoor KEY WORD
 *
 * TYPE is a type's code. PLAINTEXT and RANDOM are in hexadecimal. Keys and randomness are arguments
 * so that the vectors can be checked: a real device keeps its key, and draws fresh random bytes.
 */
#include <openssl/evp.h>
#include <sodium.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define KEY_PREFIX "bsse-device-1-"
#define WHITE_SPACE " \t\n\f\r"

enum { MAX_READING = 2048, MAX_OUTPUT = 4096, MAX_BITS = 4096 };

struct key {
    uint8_t keyring[16], id[16], shape[3], values[32], words[16], checksum[4];
};

static void require(int holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(1);
    }
}

static void checksum(uint8_t out[4], const void *bytes, size_t len)
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, bytes, len);
    memcpy(out, hash, 4);
}

static struct key read_key(const char *text)
{
    struct key key;
    uint8_t sum[4];
    size_t len = 0, prefix = strlen(KEY_PREFIX);
    require(strncmp(text, KEY_PREFIX, prefix) == 0, "not a device key");
    text += prefix;
    int failed = sodium_base642bin((uint8_t *)&key, sizeof key, text, strlen(text), NULL, &len, NULL, BASE64);
    require(!failed && len == sizeof key, "not a device key");
    checksum(sum, &key, sizeof key - sizeof sum);
    require(memcmp(sum, key.checksum, sizeof sum) == 0, "the key is mistyped");
    return key;
}

static size_t read_hex(uint8_t *out, size_t room, const char *hex)
{
    size_t len = 0;
    require(sodium_hex2bin(out, room, hex, strlen(hex), NULL, &len, NULL) == 0, "bad hexadecimal");
    return len;
}

static void print(const char *prefix, const uint8_t *bytes, size_t len)
{
    char text[2 * MAX_OUTPUT];
    printf("%s%s\n", prefix, sodium_bin2base64(text, sizeof text, bytes, len, BASE64));
}

static void seal(const struct key *key, uint8_t type, const uint8_t *plain, size_t len, const uint8_t nonce[24])
{
    uint8_t value[MAX_OUTPUT] = {0xb5, 1, type, 16}, *body = value + 73;
    memcpy(value + 4, key->keyring, 16);
    memcpy(value + 28, key->id, 16);
    checksum(value + 45, value, 45);
    memcpy(value + 49, nonce, 24);

    size_t step = 32;
    while (len + 1 > 16 * step)
        step *= 2;
    size_t padded = (len / step + 1) * step;
    memcpy(body, plain, len);
    body[len] = 0x80;
    crypto_aead_xchacha20poly1305_ietf_encrypt(body, NULL, body, padded, value, 49, NULL, nonce, key->values);
    print("bsse:", value, 73 + padded + 16);
}

static char *lower(char *text)
{
    for (char *c = text; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return text;
}

static void trapdoor(uint8_t out[16], const struct key *key, const char *word)
{
    require(EVP_Q_mac(NULL, "CMAC", NULL, "AES-128-CBC", NULL, key->words, 16, (const uint8_t *)word,
                      strlen(word), out, 16, NULL) != NULL, "CMAC failed");
}

static void set_bits(uint8_t *array, uint32_t bits, const uint8_t secret[16], const uint8_t nonce[12], int count)
{
    uint8_t counter[16] = {0}, stream[2 * MAX_BITS] = {0};
    int len;
    memcpy(counter, nonce, 12);
    EVP_CIPHER_CTX *aes = EVP_CIPHER_CTX_new();
    require(aes && EVP_EncryptInit(aes, EVP_aes_128_ctr(), secret, counter) &&
            EVP_EncryptUpdate(aes, stream, &len, stream, 2 * count), "AES failed");
    EVP_CIPHER_CTX_free(aes);
    for (int i = 0; i < count; i++) {
        uint32_t bit = (uint32_t)(stream[2 * i] << 8 | stream[2 * i + 1]) * bits >> 16;
        array[bit / 8] |= 0x80 >> bit % 8;
    }
}

static void filter(const struct key *key, char *text, const uint8_t random[28])
{
    uint32_t bits = key->shape[0] << 8 | key->shape[1], hashes = key->shape[2];
    require(bits <= MAX_BITS && hashes >= 1 && hashes <= 32, "the key has no valid shape");
    uint32_t capacity = (693 * bits + 500 * hashes) / (1000 * hashes), count = 0;
    uint8_t out[32 + MAX_BITS / 8] = {1}, secret[16];
    memcpy(out + 1, key->id, 16);
    memcpy(out + 17, key->shape, 3);
    memcpy(out + 20, random, 12);

    const char *seen[MAX_BITS];
    for (char *word = strtok(lower(text), WHITE_SPACE); word; word = strtok(NULL, WHITE_SPACE)) {
        uint32_t at = 0;
        while (at < count && strcmp(seen[at], word) != 0)
            at++;
        if (at < count)
            continue;
        require(count < capacity, "too many words");
        seen[count++] = word;
        trapdoor(secret, key, word);
        set_bits(out + 32, bits, secret, random, hashes);
    }
    set_bits(out + 32, bits, random + 12, random, (capacity - count) * hashes);
    print("bloom:", out, 32 + bits / 8);
}

int main(int argc, char **argv)
{
    uint8_t plain[MAX_READING], random[28], secret[16];
    char hex[33];
    require(sodium_init() >= 0 && argc >= 4, "see the top of client.c for its usage");
    struct key key = read_key(argv[2]);
    if (strcmp(argv[1], "seal") == 0 && argc == 6) {
        require(read_hex(random, sizeof random, argv[5]) == 24, "sealing takes 24 random bytes");
        seal(&key, atoi(argv[3]), plain, read_hex(plain, sizeof plain, argv[4]), random);
    } else if (strcmp(argv[1], "filter") == 0 && argc == 5) {
        require(read_hex(random, sizeof random, argv[4]) == 28, "a filter takes 28 random bytes");
        filter(&key, argv[3], random);
    } else {
        require(strcmp(argv[1], "trapdoor") == 0 && argc == 4, "see the top of client.c for its usage");
        trapdoor(secret, &key, lower(argv[3]));
        puts(sodium_bin2hex(hex, sizeof hex, secret, sizeof secret));
    }
    return 0;
}
