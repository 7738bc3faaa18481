//! Reads and writes the primitives of Avro's binary encoding, which Confluent also uses for Protobuf's message indexes.
//! A length in the input is never trusted, so nothing is allocated for bytes that are not there.

pub(super) type Problem = String;

pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8], Problem> {
        self.0.split_off(..length).ok_or_else(|| "the record is truncated".to_owned())
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    pub(super) fn long(&mut self) -> Result<i64, Problem> {
        let mut zigzag = 0_u64;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err("a number is longer than 64 bits".to_owned())
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8], Problem> {
        let length = self.long()?;
        self.take(length.try_into().map_err(|_| format!("a length of {length} is impossible"))?)
    }

    /// Reads an index, and returns that one of an enum's symbols or a union's branches.
    pub(super) fn one_of<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, Problem> {
        let index = self.long()?;
        let choice = usize::try_from(index).ok().and_then(|index| choices.get(index));
        choice.ok_or_else(|| format!("index {index} is outside an enum or union of {}", choices.len()))
    }

    /// Reads the number of items in the next block of an array or map.
    pub(super) fn block_length(&mut self) -> Result<u64, Problem> {
        let count = self.long()?;
        if count < 0 {
            let _block_bytes = self.long()?;
        }
        Ok(count.unsigned_abs())
    }
}

pub(super) fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub(super) fn put_count(out: &mut Vec<u8>, count: usize) {
    put_long(out, count as i64);
}

pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_count(out, bytes.len());
    out.extend_from_slice(bytes);
}
