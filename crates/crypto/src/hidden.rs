//! Keys that stay out of swap and core dumps.

use zeroize::Zeroizing;

use crate::{Forged, Key, sodium};

/// A multiple of every page size in use, since the kernel hides only whole pages.
const PAGE: usize = 64 << 10;

/// A list of at most [`HiddenKeys::CAPACITY`] keys, wiped when dropped.
pub struct HiddenKeys {
    /// Twice the size, so that one whole page lies within.
    memory: Box<[u8]>,
    len: usize,
}

impl HiddenKeys {
    /// The most keys that it holds.
    pub const CAPACITY: usize = PAGE / 32;

    /// `None` if the system will not lock the memory.
    pub fn new() -> Option<Self> {
        let mut keys = Self { memory: vec![0; 2 * PAGE].into(), len: 0 };
        sodium::lock(keys.page_mut()).then_some(keys)
    }

    /// Adds a copy of `key`, and returns its place. `None` if the list is full.
    pub fn push(&mut self, key: &Key) -> Option<usize> {
        let place = self.len;
        *self.page_mut().as_chunks_mut().0.get_mut(place)? = *key.expose();
        self.len += 1;
        Some(place)
    }

    /// [`Key::open`] with the key at `place`.
    pub fn open(
        &self,
        place: usize,
        aad: &[u8],
        sealed: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, Forged> {
        assert!(place < self.len);
        sodium::open(&self.memory[self.start()..].as_chunks().0[place], aad, sealed)
    }

    fn start(&self) -> usize {
        self.memory.as_ptr().align_offset(PAGE)
    }

    fn page_mut(&mut self) -> &mut [u8] {
        let start = self.start();
        &mut self.memory[start..start + PAGE]
    }
}

impl Drop for HiddenKeys {
    fn drop(&mut self) {
        sodium::wipe_and_unlock(self.page_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_opens_its_own_until_the_list_is_full() {
        let mut hidden = HiddenKeys::new().unwrap();
        for place in 0..HiddenKeys::CAPACITY {
            let key = Key::random();
            let sealed = key.seal(b"head", b"value");
            assert_eq!(hidden.push(&key), Some(place));
            assert_eq!(*hidden.open(place, b"head", &sealed).unwrap(), b"value");
            assert_eq!(hidden.open(0, b"head", &sealed).is_ok(), place == 0);
        }
        assert_eq!(hidden.push(&Key::random()), None);
    }

    #[test]
    fn the_kernel_neither_swaps_nor_dumps_them() {
        let mut hidden = HiddenKeys::new().unwrap();
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let start = format!("\n{:x}-", hidden.page_mut().as_ptr().addr());
        let mapping = maps.split_once(&start).unwrap().1;
        let flags = mapping.lines().find(|line| line.starts_with("VmFlags:")).unwrap();
        assert!(flags.contains(" lo") && flags.contains(" dd"), "{flags}");
    }
}
