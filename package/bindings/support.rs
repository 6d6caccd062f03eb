// Milliner wrote this, and the next build replaces it.

#![allow(dead_code)] // Each package uses a part.

use std::ffi::c_void;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

/// Why a call failed. A state is then as it was before.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// An input does not have as many elements as its shape.
    WrongLength {
        input: &'static str,
        shape: Vec<usize>,
        length: usize,
    },
    IndexOutOfRange,
    OutOfMemory,
    UnsupportedCpu,
    BadSize,
    StateFull,
    BadState,
    BadWeights,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::WrongLength {
                input,
                shape,
                length,
            } => {
                return write!(
                    out,
                    "'{input}' must have the shape {shape:?}, but has {length} elements"
                );
            }
            Self::IndexOutOfRange => "an index in the input is out of range",
            Self::OutOfMemory => "there is not enough memory",
            Self::UnsupportedCpu => "this CPU lacks instructions that the package was built for",
            Self::BadSize => "the sizes do not fit the graph",
            Self::StateFull => "the state is full",
            Self::BadState => "the state is not one of the function's own",
            Self::BadWeights => "the file of weights is missing, cut short or of another build",
        })
    }
}

impl std::error::Error for Error {}

/// An output: its elements, dense and row-major, and its shape. It can be used as a slice.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T, const RANK: usize> {
    pub shape: [usize; RANK],
    pub data: Vec<T>,
}

impl<T, const RANK: usize> Deref for Tensor<T, RANK> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.data
    }
}

impl<T, const RANK: usize> DerefMut for Tensor<T, RANK> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.data
    }
}

pub fn status(code: i32) -> Result<(), Error> {
    Err(match code {
        0 => return Ok(()),
        1 => Error::IndexOutOfRange,
        2 => Error::OutOfMemory,
        3 => Error::UnsupportedCpu,
        4 => Error::BadSize,
        5 => Error::StateFull,
        6 => Error::BadState,
        7 => Error::BadWeights,
        _ => unreachable!("the library has no status {code}"),
    })
}

pub fn size(size: usize) -> Result<i64, Error> {
    size.try_into().map_err(|_| Error::BadSize)
}

fn elements(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape
        .iter()
        .try_fold(1, |count, &size| size.checked_mul(count))
}

pub fn check(input: &'static str, length: usize, shape: &[usize]) -> Result<(), Error> {
    if elements(shape) == Some(length) {
        return Ok(());
    }
    Err(Error::WrongLength {
        input,
        shape: shape.to_vec(),
        length,
    })
}

fn room_for<T>(count: usize) -> Result<Vec<T>, Error> {
    let mut data = Vec::new();
    data.try_reserve_exact(count)
        .map_err(|_| Error::OutOfMemory)?;
    Ok(data)
}

/// An output for the library to write.
pub fn zeros<T: Clone + Default, const RANK: usize>(
    sizes: [i64; RANK],
) -> Result<Tensor<T, RANK>, Error> {
    let mut shape = [0; RANK];
    for (axis, size) in shape.iter_mut().zip(sizes) {
        *axis = size.try_into().map_err(|_| Error::BadSize)?;
    }
    let count = elements(&shape).ok_or(Error::OutOfMemory)?;
    let mut data = room_for(count)?;
    data.resize(count, T::default());
    Ok(Tensor { shape, data })
}

/// An output that the library allocates, since the data decides its shape.
pub struct Measured<T, const RANK: usize> {
    pub address: *mut T,
    pub shape: [i64; RANK],
    free: unsafe extern "C" fn(*mut c_void),
}

impl<T: Copy + Default, const RANK: usize> Measured<T, RANK> {
    pub fn new(shape: [i64; RANK], free: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self {
            address: std::ptr::null_mut(),
            shape,
            free,
        }
    }

    /// # Safety
    ///
    /// A call that succeeded must have set `address` and `shape`.
    pub unsafe fn copy(&self) -> Result<Tensor<T, RANK>, Error> {
        let mut tensor = zeros(self.shape)?;
        self.address
            .copy_to_nonoverlapping(tensor.as_mut_ptr(), tensor.len());
        Ok(tensor)
    }
}

impl<T, const RANK: usize> Drop for Measured<T, RANK> {
    fn drop(&mut self) {
        // SAFETY: The address is the library's, or null.
        unsafe { (self.free)(self.address.cast()) }
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// That of a state. Its pages are touched only as the state grows.
#[derive(Clone)]
pub struct Memory(Vec<MaybeUninit<Line>>);

impl Memory {
    pub fn new(bytes: i64) -> Result<Self, Error> {
        let count = usize::try_from(bytes).map_err(|_| Error::BadSize)? / 64 + 1;
        let mut lines = room_for(count)?;
        // SAFETY: There is room for them, and they need no values.
        unsafe { lines.set_len(count) };
        Ok(Self(lines))
    }

    pub fn as_ptr(&self) -> *const c_void {
        self.0.as_ptr().cast()
    }

    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }
}
