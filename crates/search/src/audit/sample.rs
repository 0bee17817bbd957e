//! Reads chosen blocks from the store, whatever is cached, to show that it still has them.

use foldhash::HashMap;

use crate::error::{MALFORMED, Result};
use crate::fetch::Fetcher;
use crate::index::WordOrder;
use crate::manifest::Manifest;
use crate::record::decode;
use crate::segment::{Address, Directory, Extent, Name, Reader, Segment, Stream, open_run};
use crate::store::{Link, MAX_CALL};
use crate::{Id, Index, Store};

impl Index<'_> {
    /// The number of blocks in the segments that `manifest` names.
    pub fn count_blocks(&self, store: &mut dyn Store, manifest: Option<Id>) -> Result<u64> {
        let namespace = WordOrder::new(self).namespace();
        let manifest = Manifest::load(self, namespace, &Link::new(store), manifest)?;
        Ok(manifest.parts.iter().map(|part| part.segment.descriptor.blocks).sum())
    }

    /// Fetches and authenticates the blocks of these numbers, each below [`Index::count_blocks`].
    ///
    /// Finding the blocks of long lists takes their segment's directory, a hundredth of it. That
    /// alone may come from the cache: it only says where to look.
    pub fn read_blocks(
        &self,
        store: &mut dyn Store,
        manifest: Option<Id>,
        numbers: &[u64],
    ) -> Result<()> {
        let (link, namespace) = (Link::new(store), WordOrder::new(self).namespace());
        let manifest = Manifest::load(self, namespace, &link, manifest)?;
        let _memory = self.engine.budget().reserve(Fetcher::bytes(self.engine));
        let fetcher = Fetcher::new(self.engine, &link, &manifest.parts);
        let mut numbers = numbers.to_vec();
        numbers.sort_unstable();
        numbers.dedup();

        let (mut ciphers, mut addresses) = (HashMap::default(), Vec::new());
        let (mut rest, mut start) = (&numbers[..], 0);
        for segment in manifest.parts.iter().map(|part| &*part.segment) {
            let end = start + segment.descriptor.blocks;
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&number| number < end));
            if !own.is_empty() {
                ciphers.insert(segment.id, segment.cipher());
                let own = own.iter().map(|number| number - start);
                addresses.extend(self.locate(&fetcher, segment, own)?);
            }
            start = end;
        }
        if addresses.len() < numbers.len() {
            return Err(MALFORMED);
        }
        addresses.chunks(MAX_CALL).try_for_each(|run| open_run(&link, &mut ciphers, run, |_, _| ()))
    }

    /// A segment's blocks are numbered through its streams, and then through its long lists.
    fn locate(
        &self,
        fetcher: &Fetcher,
        segment: &Segment,
        numbers: impl Iterator<Item = u64>,
    ) -> Result<Vec<Address>> {
        let directory: Directory =
            decode(&Reader::new(fetcher, segment.directory()).into_bytes()?)?;
        let lists = directory.into_iter().map(|(hash, count)| Extent {
            first: Address { segment: segment.id, name: Name::List(hash), counter: 0 },
            count: count.into(),
        });
        let streams = Stream::all(self.layout).map(|stream| segment.span(stream).extent());
        let (mut numbers, mut addresses, mut start) = (numbers.peekable(), Vec::new(), 0);
        for extent in streams.chain(lists) {
            while let Some(number) = numbers.next_if(|&number| number < start + extent.count) {
                addresses.push(Address { counter: number - start, ..extent.first });
            }
            start += extent.count;
        }
        Ok(addresses)
    }
}
