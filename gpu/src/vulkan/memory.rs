//! Buffers that are kept from job to job.

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};

use super::{Context, failed};
use crate::engine::Stop;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Atomics and caches behave as they do for real programs only in the device's own memory.
    Device,
    Host,
}

/// A buffer with memory of its own.
pub struct Block {
    context: &'static Context,
    pub buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    size: u64,
    /// Null for [`Place::Device`].
    mapped: *mut u8,
}

impl Block {
    /// The block in `slot`, replaced first if it is too small. The device must be idle.
    pub fn reserve<'a>(
        slot: &'a mut Option<Self>,
        context: &'static Context,
        place: Place,
        size: u64,
    ) -> Result<&'a mut Self, Stop> {
        let block = match slot.take().filter(|block| block.size >= size) {
            Some(block) => block,
            None => Self::new(context, place, size.max(1).next_multiple_of(1 << 20))?,
        };
        Ok(slot.insert(block))
    }

    fn new(context: &'static Context, place: Place, size: u64) -> Result<Self, Stop> {
        let device = &context.device;
        let addressed = place == Place::Device && context.get_address.is_some();
        let mut usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        if place == Place::Device {
            usage |= Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER;
        }
        if addressed {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let info = vk::BufferCreateInfo::default().size(size).usage(usage);
        // SAFETY: the device is alive and has the feature behind each usage.
        let buffer =
            unsafe { device.create_buffer(&info, None) }.map_err(failed("vkCreateBuffer"))?;
        let mut block = Self {
            context,
            buffer,
            memory: vk::DeviceMemory::null(),
            size,
            mapped: std::ptr::null_mut(),
        };

        // SAFETY: the buffer was just made on this device.
        let needs = unsafe { device.get_buffer_memory_requirements(buffer) };
        let coherent = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
        let choices = match place {
            Place::Device => [Memory::DEVICE_LOCAL, Memory::empty()],
            Place::Host => [coherent | Memory::HOST_CACHED, coherent],
        };
        // Vulkan lists plainer and faster types first.
        let first_with = |flags| {
            let mut types = (0..).zip(context.memory.memory_types_as_slice());
            types.find(|(index, kind)| {
                needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(flags)
            })
        };
        let (index, kind) = choices
            .into_iter()
            .find_map(first_with)
            .ok_or_else(|| Stop::unsupported("no memory type suits a buffer"))?;
        crate::engine::within(
            "bytes of memory",
            needs.size,
            context.memory.memory_heaps[kind.heap_index as usize].size,
        )?;
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let mut info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(index);
        if addressed {
            info = info.push_next(&mut flags);
        }
        // SAFETY: size and type are those the buffer asks for, and only host-visible memory is mapped.
        unsafe {
            block.memory = device
                .allocate_memory(&info, None)
                .map_err(failed("vkAllocateMemory"))?;
            device
                .bind_buffer_memory(buffer, block.memory, 0)
                .map_err(failed("vkBindBufferMemory"))?;
            if place == Place::Host {
                let mapped =
                    device.map_memory(block.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty());
                block.mapped = mapped.map_err(failed("vkMapMemory"))?.cast();
            }
        }
        Ok(block)
    }

    /// The bytes of a [`Place::Host`] block. The device must be idle.
    pub fn bytes(&mut self) -> &mut [u8] {
        assert!(!self.mapped.is_null());
        // SAFETY: the coherent mapping covers `size` bytes for as long as the block lives.
        unsafe { std::slice::from_raw_parts_mut(self.mapped, self.size as usize) }
    }

    /// The device address of a [`Place::Device`] block.
    pub fn address(&self) -> Result<u64, Stop> {
        let get = self
            .context
            .get_address
            .ok_or_else(|| Stop::unsupported("bufferDeviceAddress"))?;
        // SAFETY: the feature is on, so the buffer and its memory were made for addressing.
        Ok(unsafe {
            get(
                self.context.device.handle(),
                &vk::BufferDeviceAddressInfo::default().buffer(self.buffer),
            )
        })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: blocks are dropped only between jobs, when the device is idle. Null is allowed.
        unsafe {
            self.context.device.destroy_buffer(self.buffer, None);
            self.context.device.free_memory(self.memory, None);
        }
    }
}
