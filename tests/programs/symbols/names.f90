! A module procedure and an external one, whose symbols are both decorated.
module physics
contains
   subroutine advance()
      real :: now
      real, volatile :: x = 1
      do
         call cpu_time(now)
         if (now > 0.2) exit
         do i = 1, 100000
            x = x*0.999 + 1
         end do
      end do
   end subroutine
end module

subroutine time_step()
   use physics
   call advance()
end subroutine

program names
   call time_step()
end program
