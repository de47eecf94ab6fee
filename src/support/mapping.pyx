"""Surviving a file that shrinks while it is mapped. Not built on Windows, which forbids that."""

from libc.signal cimport SIGBUS
from libc.stdint cimport uintptr_t
from posix.mman cimport MAP_ANON, MAP_FIXED, MAP_PRIVATE, PROT_READ, mmap
from posix.signal cimport SA_SIGINFO, sigaction, sigaction_t, siginfo_t

import mmap as python_mmap

cdef sigaction_t earlier_action
cdef uintptr_t page_size = python_mmap.PAGESIZE
cdef Py_ssize_t n_users = 0


cdef void map_zeros(int _number, siginfo_t* info, void* _context) noexcept nogil:
    cdef void* page = <void*>(<uintptr_t>info.si_addr & ~(page_size - 1))
    if mmap(page, page_size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0) != page:
        sigaction(SIGBUS, &earlier_action, NULL)


def read_zeros_past_the_end(bint wanted):
    """Start or stop giving zeros, instead of SIGBUS, for the pages that a mapped file has lost."""
    global n_users
    cdef sigaction_t action
    n_users += 1 if wanted else -1
    if wanted and n_users == 1:
        sigaction(SIGBUS, NULL, &earlier_action)
        action = earlier_action
        action.sa_sigaction, action.sa_flags = map_zeros, SA_SIGINFO
        sigaction(SIGBUS, &action, NULL)
    elif n_users == 0:
        sigaction(SIGBUS, &earlier_action, NULL)
